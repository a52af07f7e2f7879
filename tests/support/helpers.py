import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils import _pytree as pytree

import dpuforge

ROOT = Path(__file__).parents[2]


class Lambda(nn.Module):
    """`function(*layers, *inputs)` as a module."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def settled(model, *inputs):
    """In eval mode, with BatchNorms that are not trivial and that fit the inputs."""
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1.0
            if layer.affine:
                nn.init.uniform_(layer.weight, 0.5, 1.5)
                nn.init.normal_(layer.bias, 0.2, 0.3)
    with torch.no_grad():
        model.train()(*inputs)
    return model.eval()


def small_classifier(classes=5):
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.BatchNorm2d(8),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, groups=8),
        nn.ReLU6(),
        nn.Flatten(),
        nn.Linear(8 * 6 * 6, classes),
    )
    return settled(model, torch.randn(8, 3, 16, 16))


def as_numpy(tree):
    return pytree.tree_map_only(torch.Tensor, lambda x: x.detach().numpy(), tree)


def assert_matches(actual, expected, tolerance):
    """The same nesting, shapes and types; floats within a share of the largest, others exactly."""
    actual, actual_spec = pytree.tree_flatten(as_numpy(actual))
    expected, expected_spec = pytree.tree_flatten(as_numpy(expected))
    assert actual_spec == expected_spec
    for ours, theirs in zip(actual, expected, strict=True):
        if not isinstance(theirs, np.ndarray):
            assert ours == theirs
            continue
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind == "f" and tolerance:
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(ours, theirs)


def snr_db(actual, expected):
    actual, expected = as_numpy((actual, expected))
    return 10 * np.log10(np.sum(expected**2) / np.sum((actual - expected) ** 2))


def deploy(model, batches, folder, target="kv260"):
    """Both modes of `torch_quantizer`, then the compiler: (quant_model, compiled path, report)."""
    calibration = dpuforge.torch_quantizer("calib", model, batches[0], output_dir=folder)
    for batch in batches:
        calibration.quant_model(*batch)
    calibration.export_quant_config()
    test = dpuforge.torch_quantizer("test", model, batches[0], output_dir=folder)
    compiled = folder / "compiled.xmodel"
    return test.quant_model, compiled, dpuforge.compile(test.export_xmodel(), target, compiled)


def assert_backends_equal(quant_model, compiled, inputs):
    expected = quant_model(*inputs)
    for backend in ("host", "sim"):
        assert_matches(dpuforge.Session(compiled, backend)(*inputs), expected, tolerance=0)


def program_path(name):
    return shutil.which(name, path=Path(sys.executable).parent) or name


def run(program, *arguments, code=0, **options):
    """Runs one of our programs and checks its exit code."""
    command = [program_path(program), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == code, result.stdout + result.stderr
    return result
