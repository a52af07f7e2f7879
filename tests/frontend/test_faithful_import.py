"""What a module does besides its layers: writes through views, constants, names and types."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import Lambda, assert_matches
from torch import nn

import dpuforge
from dpuforge import _core


def write_through_views(x):
    y = x * 2
    before = y[:, 0] + 1
    rows = y.transpose(1, 2)[:, 1:3]
    rows.mul_(3).clamp_(max=1)
    y.view(-1)[::5] = 7
    y[..., 0] += y[..., 1]
    return before, rows, y


def write_to_pieces(x):
    y = x.clone()
    first, second = y.chunk(2, 1)
    first.sigmoid_()
    second.copy_(first[:, :1])
    y[y > 0.6] = 0
    y[:, [0, 3]] = 1.5
    y.diagonal(dim1=1, dim2=2).neg_()
    return y, second


def write_to_the_input(x):
    x.add_(1)
    return x[0].relu_(), x


def open_bounds(x):
    infinity = float("inf")
    return (
        x.clamp(None, 0.5),
        x.clamp(-infinity, infinity),
        x.sum([]),
        x.masked_fill(x > 0, -infinity),
    )


def integers_and_booleans(x):
    whole = (x * 10).long()
    return (
        whole // 3,
        whole % -3,
        whole / 4,
        (x > 0) & (whole != 2),
        whole * 2**40 + 1,
        x.topk(2)[1],
    )


def recurrent(lstm, gru, x):
    sequence, (hidden, cell) = lstm(x)
    return gru(sequence)[0], hidden, cell


MODELS = {
    "write_through_views": lambda: Lambda(write_through_views),
    "write_to_pieces": lambda: Lambda(write_to_pieces),
    "write_to_the_input": lambda: Lambda(write_to_the_input),
    "open_bounds": lambda: Lambda(open_bounds),
    "integers_and_booleans": lambda: Lambda(integers_and_booleans),
    "recurrent": lambda: Lambda(
        recurrent, nn.LSTM(6, 5, 2, bidirectional=True, batch_first=True), nn.GRU(10, 3)
    ),
    "transformer": lambda: nn.TransformerEncoderLayer(6, 2, 8, batch_first=True),
    "causal": lambda: Lambda(lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True)),
}


@pytest.mark.parametrize("name", MODELS)
def test_matches_pytorch_from_a_module_and_from_a_plain_export(name, tmp_path):
    model, x = MODELS[name]().eval(), torch.randn(1, 4, 6)
    torch.export.save(torch.export.export(model, (x.clone(),)), tmp_path / "net.pt2")
    for source in (model, tmp_path / "net.pt2"):
        dpuforge.convert(source, (x,), output=tmp_path / "net.xmodel")
        assert all(
            map(_core.is_built_in, _core.load_model(bytes(tmp_path / "net.xmodel")).op_types)
        )
        assert_matches(dpuforge.Session(tmp_path / "net.xmodel")(x), model(x.clone()), 1e-5)


def test_a_grid_costs_nothing_at_run_time(tmp_path):
    def add_grid(x):
        rows, columns = torch.meshgrid(torch.arange(4), torch.arange(6), indexing="ij")
        return x + (torch.stack((rows, columns)).float() + 0.5).sin()

    dpuforge.convert(Lambda(add_grid), torch.randn(1, 2, 4, 6), output=tmp_path / "net.xmodel")
    types = _core.load_model(bytes(tmp_path / "net.xmodel")).op_types
    assert sorted(types) == ["add", "const", "data", "identity"]


def test_keyword_inputs_keep_their_names_and_types(tmp_path):
    class Masked(nn.Module):
        def forward(self, picture, *, keep, table):
            return {"kept": picture.float() * keep, "rows": table.flip(0)}

    picture = torch.arange(6, dtype=torch.uint8).view(1, 6)
    named = {"keep": picture > 2, "table": torch.tensor([2**50, 1])}
    dpuforge.convert(Masked(), picture, output=tmp_path / "net.xmodel", example_kwargs=named)
    session = dpuforge.Session(tmp_path / "net.xmodel")
    ports = [(port.name, port.dtype) for port in session.inputs]
    assert ports == [("picture", "uint8"), ("keep", "bool"), ("table", "int64")]
    assert_matches(session(picture, **named), Masked()(picture, **named), 0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[x > 0].var(),
        lambda x: x[:, : int(x.sum())],
        lambda x: x.unique(),
    ],
)
def test_a_shape_that_depends_on_data_names_the_line_and_the_way_out(function, tmp_path):
    # A traceback has the lambda's line, and an exported node that of the `forward` around it.
    with pytest.raises(dpuforge.Error, match=r"(faithful_import|helpers)\.py:\d+.*cut the model"):
        dpuforge.convert(Lambda(function), torch.rand(1, 4), output=tmp_path / "net.xmodel")


def test_an_index_out_of_range_is_an_error(tmp_path):
    dpuforge.convert(nn.Embedding(4, 2), torch.tensor([[3]]), output=tmp_path / "net.xmodel")
    with pytest.raises(dpuforge.Error, match="4"):
        dpuforge.Session(tmp_path / "net.xmodel")(np.int64([[4]]))


def test_doubles_are_computed_as_floats_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="float64.*float32"):
        dpuforge.convert(nn.ReLU(), torch.rand(1, 2).double(), output=tmp_path / "net.xmodel")
