"""A user's module: how it is evaluated, left alone, and stood in for."""

import dataclasses
import functools
import subprocess
import sys
from typing import ClassVar, NamedTuple

import pytest
import torch
from helpers import Lambda, assert_matches, deploy, snr_db
from torch import nn

import dpuforge


@functools.lru_cache
def ramp(size):
    return torch.arange(size)


class Caching(nn.Module):
    by_size: ClassVar = {}
    seen = None

    def __init__(self, fails):
        super().__init__()
        self.fails, self.calls, self.nested = fails, [], {"grids": [None]}
        self.norm = nn.BatchNorm1d(4).eval()
        self.grid = torch.empty(0)

    def forward(self, x):
        self.calls.append(x.shape)
        if self.seen != x.shape:
            self.seen, self.grid = x.shape, torch.arange(x.shape[-1])
            self.nested["grids"][0] = self.grid * 2
        ones = self.by_size.setdefault(x.shape[-1], torch.ones(x.shape[-1]))
        y = self.norm(x) + self.grid + self.nested["grids"][0] + ones + ramp(x.shape[-1])
        return -y if self.fails and y.sum() > 0 else y


@pytest.mark.filterwarnings("ignore:The tensor attribute")
@pytest.mark.parametrize(("rows", "fails"), [(1, False), (3, False), (1, True)])
def test_caches_are_left_as_they_were(rows, fails, tmp_path):
    model, x = Caching(fails), torch.randn(rows, 4)
    Caching.by_size.clear()
    ramp.cache_clear()
    if fails:
        with pytest.raises(dpuforge.Error, match="cannot export"):
            dpuforge.convert(model, x, tmp_path / "net.xmodel")
    else:
        dpuforge.convert(model, x, tmp_path / "net.xmodel")
    assert (model.seen, model.calls, model.nested, model.by_size) == (
        None,
        [],
        {"grids": [None]},
        {},
    )
    assert (model.training, model.norm.training, model.grid.shape) == (True, False, (0,))
    assert type(model(x)) is torch.Tensor


class Merging(nn.Linear):
    """Adds an adapter to its weights for evaluation, as LoRA does."""

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data += -0.3 if mode else 0.3
        return super().train(mode)


def test_eval_is_the_modules_own_and_is_undone_exactly(tmp_path):
    model, x = nn.Sequential(Merging(4, 4)), torch.randn(2, 4)
    before = model[0].weight.detach().clone()
    dpuforge.convert(model, x, tmp_path / "net.xmodel")
    assert model[0].training
    assert torch.equal(model[0].weight, before)
    assert_matches(dpuforge.Session(tmp_path / "net.xmodel")(x), model.eval()(x), 1e-6)


class Found(NamedTuple):
    boxes: torch.Tensor
    scores: torch.Tensor


@dataclasses.dataclass(frozen=True)
class Report:
    found: list[Found]
    total: torch.Tensor
    note: str | None = None

    def __post_init__(self):
        object.__setattr__(self, "total", self.total * 2)


def test_named_tuples_and_dataclasses(tmp_path):
    model = Lambda(lambda f, x: Report([Found(f(x), x.relu())], x.sum(1)), nn.Linear(4, 4))
    x = torch.randn(3, 4)
    expected = model(x)
    quant_model, compiled, _ = deploy(model, [(x,)], tmp_path)
    for result in (quant_model(x), dpuforge.QatProcessor(model, x).trainable_model()(x)):
        assert (type(result), type(result.found[0]), result.note) == (Report, Found, None)
        assert snr_db(result.found[0].boxes, expected.found[0].boxes) > 25
        assert snr_db(result.total, expected.total) > 25
    session, result = dpuforge.Session(compiled), quant_model(x)
    assert [port.name for port in session.outputs] == ["found_0.boxes", "found_0.scores", "total"]
    plain = {"found": [tuple(result.found[0])], "total": result.total, "note": None}
    assert_matches(session(x), plain, 0)


def test_records_as_arguments_and_in_an_exported_program(tmp_path):
    found = Found(torch.randn(1, 4), torch.randn(1, 4))
    report = Report([found], torch.randn(1, 4))
    dpuforge.convert(Lambda(lambda r: r.found[0].boxes + r.total), report, tmp_path / "net.xmodel")
    assert_matches(dpuforge.Session(tmp_path / "net.xmodel")(report), found.boxes + report.total, 0)
    program = torch.export.export(Lambda(lambda f: Found(f.scores, -f.boxes)), (found,))
    dpuforge.convert(program, tmp_path / "net.xmodel")
    assert_matches(dpuforge.Session(tmp_path / "net.xmodel")(found), (found[1], -found[0]), 0)


@pytest.mark.slow
def test_saved_models_compute_the_same_in_another_process(tmp_path):
    model, x = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()), torch.randn(2, 3, 8, 8)
    model.names = ["cat"]
    quant_model, *_ = deploy(model, [(x,)], tmp_path)
    trainable = dpuforge.QatProcessor(model, x).trainable_model()
    trainable(x).sum().backward()
    torch.optim.SGD(trainable.parameters(), 1e-3).step()
    unpicklable = Lambda(lambda f, x: f(x), model)
    calibrating = dpuforge.torch_quantizer("calib", unpicklable, x).quant_model
    models = [quant_model, trainable, calibrating]
    torch.save((models, x), tmp_path / "in.pt")
    script = """import torch
models, x = torch.load("in.pt", weights_only=False)
torch.save(([model(x).detach() for model in models], models[0].names), "out.pt")"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_matches(torch.load(tmp_path / "out.pt"), ([m(x) for m in models], ["cat"]), 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Conv3d(2, 3, 3, padding=1),
        lambda: nn.ConvTranspose3d(2, 3, 3, stride=2, padding=1),
        lambda: nn.Sequential(nn.Conv3d(2, 2, 1), nn.MaxPool3d(3, 2, 1), nn.AvgPool3d(2, 1, 1)),
        lambda: nn.Sequential(nn.Flatten(1, 2), nn.Conv2d(8, 2, 1), nn.Unfold(3, padding=1)),
    ],
)
def test_padded_windows_can_be_trained(make):
    model, x = make(), torch.randn(2, 2, 4, 5, 5)
    trainable = dpuforge.QatProcessor(model, x).trainable_model()
    result = trainable(x)
    assert snr_db(result, model(x)) > 25
    result.square().sum().backward()
    assert all(weights.grad.any() for weights in trainable.non_quantizer_parameters())


def test_a_calibration_with_other_settings_is_refused(tmp_path):
    model, x = nn.Conv2d(3, 4, 3), torch.randn(1, 3, 8, 8)
    deploy(model, [(x,)], tmp_path)
    with pytest.raises(dpuforge.Error, match=r"made with the settings.*bit_width"):
        dpuforge.QatProcessor(model, x, bitwidth=4).trainable_model(tmp_path)
