"""What a small network gets unasked if its result is poor: copies, stretched gates and tuning."""

import json

import pytest
import torch
from helpers import Lambda, assert_backends_equal, assert_matches, deploy, snr_db
from torch import nn
from torch.nn import functional as F

import dpuforge


def stored(folder):
    return json.loads((folder / "quant_info.json").read_text())


def assert_refused_once_edited(model, x, folder, edit, message):
    info = stored(folder)
    edit(info)
    (folder / "quant_info.json").write_text(json.dumps(info))
    with pytest.raises(dpuforge.Error, match=message):
        dpuforge.torch_quantizer("test", model, x, output_dir=folder)


def faint_texture(between):
    """The last layer reads a faint difference between two channels that share a strong signal."""
    first, other, last = nn.Conv2d(2, 2, 1), nn.Conv2d(2, 2, 1), nn.Conv2d(2, 1, 1, bias=False)
    for layer in (first, other):
        layer.weight.data = torch.tensor([[1, 0.04], [1, -0.04]]).view(2, 2, 1, 1)
        layer.bias.data.fill_(0.3)
    last.weight.data = torch.tensor([1.0, -1]).view(1, 2, 1, 1)
    rest = nn.Sequential(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.Conv2d(32, 4, 1))
    model = Lambda(lambda a, b, c, d, x: d(c(between(a, b, x)) * 20), first, other, last, rest)
    return model.eval(), torch.randn(2, 16, 2, 12, 12)


@pytest.mark.parametrize(
    "between",
    [
        lambda a, b, x: a(x).relu(),
        lambda a, b, x: F.silu(a(x)),
        lambda a, b, x: F.max_pool2d(a(x).relu(), 3, 1, 1),
        lambda a, b, x: a(x) + b(x).relu(),
    ],
    ids=["relu", "silu", "pool", "sum"],
)
def test_copies_give_a_tensor_finer_steps(between, tmp_path):
    model, (x, unseen) = faint_texture(between)
    few, _, _ = deploy(model, [(x[:15],)], tmp_path)
    assert stored(tmp_path)["copies"] == {}
    quant_model, compiled, report = deploy(model, [(x,)], tmp_path)
    assert "layers.0/conv2d" in stored(tmp_path)["copies"]
    assert report.cpu_ops == []
    assert snr_db(quant_model(unseen), model(unseen)) > snr_db(few(unseen), model(unseen)) + 3
    assert_backends_equal(quant_model, compiled, (unseen[:2],))
    trainable = dpuforge.QatProcessor(model, x[:1]).trainable_model(tmp_path)
    assert_matches(trainable.eval()(unseen), quant_model(unseen), tolerance=0)


@pytest.mark.parametrize("copies", [{"layers.0/conv2d": 9}, {"layers.3.3/conv2d": 2}, {"no": 2}])
def test_copies_that_do_not_fit_are_refused(copies, tmp_path):
    model, (x, _) = faint_texture(lambda a, b, x: a(x).relu())
    deploy(model, [(x,)], tmp_path)
    assert_refused_once_edited(
        model, x, tmp_path, lambda info: info.update(copies=copies), "cannot have . copies"
    )


def test_an_accurate_network_gets_nothing_more(tmp_path):
    model = nn.Sequential(nn.Conv2d(4, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 1)).eval()
    deploy(model, [(torch.randn(32, 4, 8, 8),)], tmp_path)
    assert stored(tmp_path)["copies"] == {}
    assert not (tmp_path / "tuned_parameters.xmodel").exists()


def nearly_closed_gate(dense):
    stem, last = nn.Conv2d(4, 8, 3), nn.Conv2d(8, 4, 1, bias=False)
    excite = nn.Linear(8, 8) if dense else nn.Conv2d(8, 8, 1)
    excite.weight.data /= 10
    excite.bias.data = torch.linspace(-2.9, -2.7, 8)

    def forward(stem, excite, last, x):
        y = stem(x).relu()
        gate = F.hardsigmoid(excite(y.mean((2, 3), keepdim=not dense)))
        return last(y * gate.view(-1, 8, 1, 1))

    return Lambda(forward, stem, excite, last).eval(), torch.randn(2, 16, 4, 10, 10)


@pytest.mark.parametrize("dense", [False, True])
def test_a_nearly_closed_gate_is_stretched_over_all_its_levels(dense, tmp_path):
    model, (x, unseen) = nearly_closed_gate(dense)
    few, _, _ = deploy(model, [(x[:15],)], tmp_path)
    quant_model, compiled, report = deploy(model, [(x,)], tmp_path)
    (ends,) = stored(tmp_path)["gate_ranges"].values()
    assert max(ends) < 0.1
    assert report.cpu_ops == []
    plain = snr_db(few(unseen), model(unseen))
    assert snr_db(quant_model(unseen), model(unseen)) > max(plain + 6, 30)
    assert_backends_equal(quant_model, compiled, (unseen[:2],))

    def edit(info):
        next(iter(info["gate_ranges"].values()))[0] = 0

    assert_refused_once_edited(model, x, tmp_path, edit, "ranges of the gate .* do not fit")
