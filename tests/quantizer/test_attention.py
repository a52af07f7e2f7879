"""Attention and normalisation in int8."""

import json
import math

import onnxruntime
import pytest
import torch
from helpers import Lambda, assert_backends_equal, assert_matches, deploy, snr_db
from torch import nn
from torch.nn import functional as F

import dpuforge

ATTENTION = ["head-matmul-fix", "attention-softmax-fix", "head-matmul-fix"]


def cpu_types(report):
    return [op.type for op in report.cpu_ops]


def attention(attend, width=24, heads=3):
    def forward(qkv, last, x):
        q, k, v = qkv(x).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        return last(attend(q, k, v).transpose(1, 2).flatten(2))

    torch.manual_seed(0)
    qkv = nn.Linear(width, 3 * width)
    qkv.weight.data *= 2
    return Lambda(forward, qkv, nn.Linear(width, width)).eval()


def guarded(scores):
    return torch.ops.aten._safe_softmax(scores, -1)


class Transformer(nn.Module):
    """With a class token and a position embedding, as a ViT has."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.patches = nn.Conv2d(3, 24, 4, 4)
        self.token, self.places = (nn.Parameter(torch.randn(1, n, 24) / 2) for n in (1, 17))
        self.attention = attention(F.scaled_dot_product_attention)
        self.mlp = nn.Sequential(nn.Linear(24, 48), nn.GELU(), nn.Linear(48, 24))
        self.norms = nn.ModuleList(nn.LayerNorm(24) for _ in range(3))
        self.classes = nn.Linear(24, 10)

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(len(x), -1, -1), x], 1) + self.places
        x = x + self.attention(self.norms[0](x))
        x = x + self.mlp(self.norms[1](x))
        return self.classes(self.norms[2](x)[:, 0])


def check(model, shape, folder, least_db):
    """The compiler's report, once every way of running the model has given the same bytes."""
    x, unseen = torch.randn(16, *shape), torch.randn(4, *shape)
    quant_model, compiled, report = deploy(model.eval(), [(sample[None],) for sample in x], folder)
    assert snr_db(quant_model(unseen), model(unseen)) > least_db
    assert_backends_equal(quant_model, compiled, (unseen,))
    trainable = dpuforge.QatProcessor(model, x[:1]).trainable_model(folder)
    assert_matches(trainable.eval()(unseen), quant_model(unseen), tolerance=0)
    return report


@pytest.mark.parametrize(
    "attend",
    [
        F.scaled_dot_product_attention,
        lambda q, k, v: (q * 0.3 @ k.mT).softmax(-1) @ v,
        lambda q, k, v: guarded((q * 0.6) @ (k.mT * 0.6)) @ v,
        lambda q, k, v: (torch.einsum("bhnd,bhmd->bhnm", q, k) / math.sqrt(8)).softmax(-1) @ v,
        lambda q, k, v: (v.mT @ (q @ k.mT * 0.3).softmax(-1).mT).mT,
    ],
)
def test_attention_is_three_int8_steps_however_it_is_written(attend, tmp_path):
    assert cpu_types(check(attention(attend), (20, 24), tmp_path, 22)) == ATTENTION


def test_pytorchs_own_layer_is_int8(tmp_path):
    layer = nn.MultiheadAttention(24, 3, batch_first=True)
    model = Lambda(lambda layer, x: layer(x, x, x)[0], layer)
    assert cpu_types(check(model, (20, 24), tmp_path, 22)) == ATTENTION


def test_a_transformer_leaves_the_cpu_only_int8_steps(tmp_path):
    types = cpu_types(check(Transformer(), (3, 16, 16), tmp_path, 24))
    assert [name for name in types if name != "strided_slice-fix"] == [
        "layer-norm-fix",
        *ATTENTION,
        "layer-norm-fix",
        "layer-norm-fix",
    ]


def test_probabilities_below_one_step_still_add_up(tmp_path):
    """One token takes half of each row, and 599 share the rest."""

    def forward(q, k, v, last, x):
        return last((q(x) @ k(x).mT).softmax(-1) @ v(x))

    model = Lambda(forward, *(nn.Linear(2, 2) for _ in range(4))).eval()
    for layer in model.layers:
        layer.weight.data, layer.bias.data = torch.eye(2), torch.zeros(2)
    model.layers[0].weight.data.zero_()
    model.layers[0].bias.data[0] = math.log(599)
    model.layers[3].bias.data[1] = -1
    x = torch.tensor([[1.0, 0]] + [[0, 1]] * 599)[None]
    quant_model, _, report = deploy(model, [(x,)], tmp_path)
    assert cpu_types(report) == ATTENTION
    torch.testing.assert_close(
        quant_model(x), torch.tensor([[[0.5, -0.5]] * 600]), rtol=0, atol=0.03
    )


def test_a_product_of_transposed_activations_is_int8(tmp_path):
    def forward(a, b, last, x):
        return last(a(x).mT @ b(x))

    model = Lambda(forward, nn.Linear(8, 12), nn.Linear(8, 16), nn.Linear(16, 4))
    report = check(model, (20, 8), tmp_path, 28)
    assert cpu_types(report) == ["permute-fix", "head-matmul-fix"]
    assert report.graph_runner_lacks == ["head-matmul-fix"]


CAUSAL = torch.ones(20, 20, dtype=torch.bool).triu(1)


@pytest.mark.parametrize(
    "attend",
    [
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, CAUSAL * -1e9),
        lambda q, k, v: (q @ k.mT / 3).masked_fill(CAUSAL[4], -math.inf).softmax(-1) @ v,
    ],
)
def test_the_softmax_takes_a_constant_mask(attend, tmp_path):
    assert cpu_types(check(attention(attend), (20, 24), tmp_path, 22)) == ATTENTION


@pytest.mark.parametrize(
    ("mask", "has_guard"),
    [
        (torch.full((20, 20), -math.inf).triu(-1), True),
        (torch.full((20, 20), -1e9).triu(-1), False),
        (CAUSAL * -3.0, False),
    ],
)
def test_other_masks_stay_float_and_keep_only_a_guard_that_they_need(mask, has_guard, tmp_path):
    model = attention(lambda q, k, v: F.scaled_dot_product_attention(q, k, v, mask))
    x = torch.randn(8, 20, 24)
    quant_model, _, report = deploy(model, [(x,)], tmp_path)
    assert "softmax" in cpu_types(report)
    assert ("where" in cpu_types(report)) == has_guard
    assert snr_db(quant_model(x), model(x)) > 25


def stored(folder):
    return json.loads((folder / "quant_info.json").read_text())


def test_one_sharp_head_leaves_the_others_their_steps(tmp_path):
    model = attention(F.scaled_dot_product_attention)
    model.layers[0].weight.data[[*range(8), *range(24, 32)]] *= 4
    model.layers[1].weight.data[:, :8] = 0
    check(model, (20, 24), tmp_path, 24)
    (scales,) = stored(tmp_path)["head_scales"].values()
    assert scales[0] == 1
    assert max(scales[1:]) < 0.15


def test_a_channel_that_grows_on_the_way_costs_the_blocks_before_it_nothing(tmp_path):
    def forward(*arguments):
        first, *blocks, last, x = arguments
        x = first(x)
        for block in blocks:
            x = x + block(F.layer_norm(x, [16]))
        return last(x)

    torch.manual_seed(0)
    model = Lambda(forward, *(nn.Linear(16, 16) for _ in range(8)))
    model.layers[5].bias.data[0] = 300
    model.layers[7].weight.data[:, 0] = 0
    assert cpu_types(check(model, (10, 16), tmp_path, 25)) == ["layer-norm-fix"] * 6
    assert len(stored(tmp_path)["stream_cuts"]) == 1


def test_a_token_that_is_always_small_gets_a_gain(tmp_path):
    def forward(*arguments):
        first, *blocks, last, x = arguments
        x = torch.cat([torch.zeros_like(x[:, :1, :1]).expand(-1, -1, 16), first(x)], 1) + places
        for block in blocks:
            x = x + block(F.layer_norm(x, [16], eps=1e-9)) / 16
        return last(F.layer_norm(x, [16], eps=1e-9)[:, 0])

    torch.manual_seed(0)
    places = torch.randn(10, 16) / 30
    check(Lambda(forward, *(nn.Linear(16, 16) for _ in range(5))), (9, 16), tmp_path, 25)
    ((small, *others),) = stored(tmp_path)["token_gains"].values()
    assert small >= 8
    assert others == [1] * 9


def test_a_normalisation_that_int8_would_ruin_stays_float(tmp_path):
    """Most tokens are a thousandth of the largest, and the normalisation brings them back."""
    model = Lambda(
        lambda a, b, x, sizes: b(F.layer_norm(a(x) * sizes.exp(), [16], eps=1e-12)),
        *(nn.Linear(16, 16) for _ in range(2)),
    ).eval()
    inputs = torch.randn(16, 10, 16), torch.randn(16, 10, 1) * 4
    quant_model, _, report = deploy(model, [inputs], tmp_path)
    assert "layer_norm" in cpu_types(report)
    assert snr_db(quant_model(*inputs), model(*inputs)) > 25


def uneven(norm):
    """Channels that are 300 times apart on both sides of a normalisation."""
    torch.manual_seed(0)
    first, last, sizes = nn.Conv2d(4, 12, 3), nn.Conv2d(12, 6, 1), torch.logspace(0, -2.5, 12)
    first.weight.data *= sizes.view(-1, 1, 1, 1)
    first.bias.data *= sizes
    last.weight.data /= sizes.view(1, -1, 1, 1)
    return Lambda(lambda a, b, x: b(norm(a(x))), first, last)


@pytest.mark.parametrize(
    ("norm", "name"),
    [
        (lambda x: F.group_norm(x, 2).relu(), "group-norm-fix"),
        (lambda x: F.instance_norm(x) * torch.logspace(0, -2.5, 12).view(-1, 1, 1), None),
        (lambda x: (F.group_norm(x, 1) * 3 + 0.001).relu(), "group-norm-fix"),
        (lambda x: F.layer_norm(x.permute(0, 2, 3, 1), [12]).permute(0, 3, 1, 2), "layer-norm-fix"),
    ],
)
def test_a_normalisation_is_one_step_that_takes_its_neighbours(norm, name, tmp_path):
    assert cpu_types(check(uneven(norm), (4, 10, 10), tmp_path, 20)) == [name or "group-norm-fix"]


def test_a_normalisation_at_either_end_stays_float(tmp_path):
    model = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.LayerNorm(8)).eval()
    x = torch.randn(8, 5, 8) + 1000
    quant_model, _, report = deploy(model, [(x,)], tmp_path)
    assert cpu_types(report) == ["layer_norm", "layer_norm"]
    assert snr_db(quant_model(x), model(x)) > 28


def test_keep_float_keeps_a_normalisation_exact(tmp_path):
    model = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8), nn.Linear(8, 8)).eval()
    data, path = [torch.randn(8, 5, 8)], tmp_path / "net.xmodel"
    report = dpuforge.deploy(model, data, "kv260", path, keep_float=[nn.LayerNorm])
    assert cpu_types(report) == ["layer_norm"]


@pytest.mark.parametrize("earlier_format", [1, 2])
def test_an_earlier_calibration_keeps_its_normalisation_float(earlier_format, tmp_path):
    model = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.Linear(64, 64)).eval()
    x = torch.randn(8, 5, 64)
    deploy(model, [(x,)], tmp_path)
    info = stored(tmp_path)
    info.update(dpuforge_format=earlier_format)
    (tmp_path / "quant_info.json").write_text(json.dumps(info))
    path = dpuforge.torch_quantizer("test", model, x, output_dir=tmp_path).export_xmodel()
    assert "layer_norm" in cpu_types(dpuforge.compile(path, "kv260", tmp_path / "net.xmodel"))


def test_training_passes_gradients_through_attention_and_exports_what_was_trained(tmp_path):
    model, x = Transformer().eval(), torch.randn(8, 3, 16, 16)
    processor = dpuforge.QatProcessor(model, x[:1])
    trainable = processor.trainable_model()
    trainable(x).square().sum().backward()
    assert all(w.grad.abs().sum() > 0 for w in trainable.non_quantizer_parameters() if w.ndim > 1)
    trainable.log_ranges.data -= 1
    processor.to_deployable(trainable, tmp_path)
    dpuforge.compile(processor.export_xmodel(tmp_path), "B512", tmp_path / "net.xmodel")
    assert_backends_equal(trainable.eval(), tmp_path / "net.xmodel", (x[:2],))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.slow
@pytest.mark.parametrize("make", [Transformer, lambda: uneven(lambda x: F.group_norm(x, 2))])
def test_the_exports_follow_the_kernels(make, tmp_path):
    model = make().eval()
    x = torch.randn(8, next(m for m in model.modules() if type(m) is nn.Conv2d).in_channels, 16, 16)
    quantizer = dpuforge.torch_quantizer("calib", model, x[:1], output_dir=tmp_path)
    quantizer.quantize(quantizer.quant_model, (x,))
    expected = quantizer.quant_model(x)
    quantizer.export_torch_script()
    script = torch.jit._serialization.load(next(tmp_path.glob("*_int.pt")))
    assert_matches(torch.cat([script(sample[None]) for sample in x]), expected, tolerance=0)
    peer = onnxruntime.InferenceSession(quantizer.export_onnx_model())  # It rounds ties to even.
    results = [peer.run(None, {peer.get_inputs()[0].name: s[None].numpy()})[0][0] for s in x]
    assert snr_db(torch.stack([torch.from_numpy(y) for y in results]), expected) > 24
