"""Saves Keras models into a folder, each with inputs and its results in an .npz file."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras

FOLDER = Path(sys.argv[1])
MARK = str(FOLDER / "mark")
RANDOM = np.random.default_rng(0)


def save(name, model):
    inputs = [RANDOM.standard_normal((1, *x.shape[1:]), np.float32) for x in model.inputs]
    outputs = tf.nest.flatten(model(inputs if len(inputs) > 1 else inputs[0]))
    arrays = {f"x{i}": x for i, x in enumerate(inputs)} | {
        f"y{i}": y for i, y in enumerate(outputs)
    }
    np.savez((FOLDER / name).with_suffix(".npz"), **arrays)
    (model.save if "." in name else model.export)(str(FOLDER / name))


def two_ends(layers, library):
    picture, aside = layers.Input((8, 6, 3), name="picture"), layers.Input((4,), name="aside")
    features = layers.UpSampling2D(name="features")(layers.Conv2D(4, 3, dilation_rate=2)(picture))
    rows = layers.GRU(3)(layers.Reshape((8, 16))(features))
    scores = layers.Dense(5, name="scores")(layers.Concatenate()([rows, aside]))
    return library.Model([picture, aside], [scores, features])


def sequences(layers, library):
    source = layers.Input((1004, 2))
    x = layers.BatchNormalization()(layers.Conv1D(8, 5, activation="relu")(source))
    y = layers.Conv1D(8, 3, padding="causal", dilation_rate=4)(layers.MaxPooling1D()(x))
    y = layers.Concatenate()([layers.UpSampling1D()(y), x])
    y = layers.SeparableConv1D(8, 4, activation="relu")(y)  # 997 steps are a prime number.
    pools = [layers.GlobalAveragePooling1D()(y), layers.GlobalMaxPooling1D()(y)]
    return library.Model(source, layers.Dense(6)(layers.Concatenate()(pools)))


def settled_mobilenet():
    model = keras.applications.MobileNetV2((96, 96, 3), 0.35, False, None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            layer.beta.assign(layer.beta + 1)  # Random weights would otherwise amplify all noise.
    model(RANDOM.standard_normal((8, 96, 96, 3), np.float32), training=True)
    return model


def with_code(layers, library):
    def trap(x, mark=MARK):
        open(mark, "w").close()
        return x

    return library.Sequential([layers.Input((2,)), layers.Lambda(trap, name="trap")])


class Writer(tf.Module):
    @tf.function(input_signature=[tf.TensorSpec([1])])
    def __call__(self, x):
        tf.io.write_file(MARK, "")
        return x + 1


for library, suffix, modern in ((keras, "", "keras"), (tf_keras, "_2", "h5")):
    library.utils.set_random_seed(0)
    save(f"two_ends{suffix}.{modern}", two_ends(library.layers, library))
    save(f"sequences{suffix}.h5", sequences(library.layers, library))
    save(f"lambda{suffix}.{modern}", with_code(library.layers, library))
save("two_ends_saved", two_ends(keras.layers, keras))
save("MobileNetV2.keras", settled_mobilenet())
sequences(keras.layers, keras).save_weights(FOLDER / "only.weights.h5")
tf.saved_model.save(Writer(), str(FOLDER / "writes_a_file"))
Path(MARK).unlink()
