"""A first axis is a batch only if the graph shows that its rows do not affect each other."""

import pytest
import torch
import torch.nn.functional as F
from helpers import Lambda, assert_matches, small_classifier
from torch import nn

import dpuforge


def encoder(batch_first):
    return nn.TransformerEncoderLayer(8, 2, 8, batch_first=batch_first)


def strided_write(x):
    y = x * 2
    y[..., 1::2] = y[..., ::2].sin()
    y[:, 0] = 1
    return y


def both_ways(layer, x):
    plain, mirrored = layer(torch.cat([x, x.flip(-1)])).chunk(2)
    return plain + mirrored


def with_class_token(layer, x):
    return layer(torch.cat([torch.arange(8.0).expand(len(x), 1, 8), x], 1))[:, 0]


ROWS = (4, 6, 8)
APART = {
    "classifier": (small_classifier, (4, 3, 16, 16)),
    "transformer": (lambda: Lambda(with_class_token, encoder(True)), ROWS),
    "time_first_inside": (
        lambda: Lambda(lambda f, x: f(x.transpose(0, 1)).transpose(0, 1), encoder(False)),
        ROWS,
    ),
    "lstm": (lambda: Lambda(lambda f, x: f(x)[0], nn.LSTM(8, 3, batch_first=True)), ROWS),
    "tokens_as_rows": (
        lambda: Lambda(lambda f, x: f(x.reshape(-1, 8)).view(len(x), -1), nn.Linear(8, 2)),
        ROWS,
    ),
    "loop_over_samples": (
        lambda: Lambda(lambda x: torch.stack([r.softmax(0) * 2 for r in x])),
        ROWS,
    ),
    "strided_write": (lambda: Lambda(strided_write), ROWS),
    "both_ways": (lambda: Lambda(both_ways, nn.Linear(8, 2)), ROWS),
    "conv3d": (lambda: nn.Conv3d(2, 2, 3, padding=1), (4, 2, 3, 4, 4)),
}
MIXED = {
    "time_first_transformer": lambda: encoder(False),
    "time_first_lstm": lambda: Lambda(lambda f, x: f(x)[0], nn.LSTM(8, 3)),
    "two_frames_back": lambda: Lambda(lambda x: x + F.pad(x, (0, 0, 0, 0, 2, 0))[: len(x)]),
    "position_of_the_row": lambda: Lambda(lambda x: x * torch.arange(len(x)).view(-1, 1, 1)),
    "number_of_rows": lambda: Lambda(lambda x: x / x.shape[0]),
    "reversed": lambda: Lambda(lambda x: x.flip(0)),
    "rarely": lambda: Lambda(lambda x: x + (x.amax(0) - 2).relu()),
    "regrouped": lambda: Lambda(lambda x: x.transpose(0, 1).reshape(x.shape)),
    "third_row": lambda: Lambda(
        lambda x: torch.stack([r.relu() if i == 2 else r.abs() for i, r in enumerate(x)])
    ),
}


def converted(source, example, folder):
    dpuforge.convert(source, example, folder / "net.xmodel")
    return dpuforge.Session(folder / "net.xmodel")


@pytest.mark.parametrize("name", APART)
def test_independent_rows_give_batch_size_one(name, tmp_path):
    make, shape = APART[name]
    model, x = make().eval(), torch.randn(3, *shape[1:])
    session = converted(model, torch.zeros(shape), tmp_path)
    assert session.inputs[0].shape == [1, *shape[1:]]
    assert_matches(session(x), model(x), 1e-5)


@pytest.mark.parametrize("name", MIXED)
def test_rows_that_affect_each_other_stay_together(name, tmp_path):
    model, x = MIXED[name]().eval(), 3 * torch.randn(ROWS)
    assert_matches(converted(model, torch.zeros(ROWS), tmp_path)(x), model(x), 1e-5)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("batch_first", [False, True])
def test_a_file_is_judged_by_its_graph(batch_first, dynamic, tmp_path):
    model, x = encoder(batch_first).eval(), torch.randn(ROWS)
    shapes = ({0: torch.export.Dim.DYNAMIC},) if dynamic else None
    torch.export.save(torch.export.export(model, (x,), dynamic_shapes=shapes), tmp_path / "net.pt2")
    session = converted(tmp_path / "net.pt2", None, tmp_path)
    assert session.inputs[0].shape[0] == (1 if batch_first else 4)
    assert_matches(session(x), model(x), 1e-5)
