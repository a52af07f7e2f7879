"""Writes in place reach exactly the tensors that share the memory in PyTorch."""

import random

import pytest
import torch
from helpers import Lambda, assert_matches

import dpuforge
from dpuforge import _core


def reshaped_in_place(x):
    y = x * 2
    part, flat = y[:, :2], y.view(1, 4, 16)
    y.transpose_(2, 3).swapaxes_(1, 2).squeeze_(0)
    flat.squeeze_().t_().unsqueeze_(0)
    y[0].add_(1)
    return y, part + 1, flat


def einsum_views(x):
    y = x * 2
    late = torch.einsum("...hw->...wh", y)
    torch.einsum("nchw->nhwc", y)[..., 0] = 1
    torch.einsum("ncii->nci", y).mul_(3)
    torch.einsum("nchw->nc", y).zero_()
    return y, late + 0


def listed_views(x):
    y, row = x * 2, x[0, 0, 0] + 1
    _, wide = torch.broadcast_tensors(y, row)
    grid, _ = torch.meshgrid(row, row, indexing="ij")
    copy = torch.view_copy(row, (2, 2))
    row.neg_()
    y.type_as(x).relu_()
    return y, wide + 0, grid + 0, copy


def turned_input(x):
    return x[:, :2].transpose_(1, 2) + 1, x.transpose_(2, 3) * 2


def pieces(x):
    y = x * 2
    for piece in y.split(1, 1):
        piece.relu_()
    return y


def rows_of_a_view(x):
    y = x * 2
    for piece in y[0].flatten(1).unbind():
        piece[1:].relu_()
    return y


def running_sum(x):
    y = torch.zeros_like(x)
    for i in range(1, x.shape[1]):
        y[:, i] = y[:, i - 1] + x[:, i]
    return y


def random_writes(seed):
    def program(x):
        draw, views = random.Random(seed), [x * 2]
        for _ in range(30):
            y = draw.choice(views)
            axis, other = draw.randrange(y.ndim), draw.randrange(y.ndim)
            start = draw.randrange(y.shape[axis])
            cuts = [
                [y.narrow(axis, start, draw.randint(1, y.shape[axis] - start))],
                y.split(draw.randint(1, 3), axis),
                y.unbind(axis) if y.ndim > 1 else [],
                [y.transpose(axis, other), y[..., ::2]],
            ]
            views += draw.choice(cuts)
            draw.choice(views).mul_(-1).add_(draw.choice(views).amax())
        return [view + 0 for view in views[::4]]

    return program


def imported(function, x, folder):
    """The path of its xmodel, from a module and then from a plain export."""
    torch.export.save(torch.export.export(Lambda(function), (x.clone(),)), folder / "net.pt2")
    for source in (Lambda(function), folder / "net.pt2"):
        dpuforge.convert(source, x, folder / "net.xmodel")
        assert_matches(dpuforge.Session(folder / "net.xmodel")(x), function(x.clone()), 1e-6)
        yield _core.load_model(bytes(folder / "net.xmodel"))


@pytest.mark.parametrize(
    "function",
    [reshaped_in_place, einsum_views, listed_views, turned_input, *map(random_writes, range(4))],
)
def test_follows_pytorch(function, tmp_path):
    for graph in imported(function, torch.randn(1, 4, 4, 4), tmp_path):
        assert all(map(_core.is_built_in, graph.op_types))


@pytest.mark.parametrize("function", [pieces, rows_of_a_view, running_sum])
def test_operators_grow_in_proportion_to_the_pieces(function, tmp_path):
    for graph in imported(function, torch.randn(1, 30, 2, 2), tmp_path):
        assert len(_core.nodes(graph)) <= 10 * 30


def test_pieces_are_joined_once(tmp_path):
    for graph in imported(pieces, torch.randn(1, 30, 2, 2), tmp_path):
        assert [node.type for node in _core.nodes(graph)].count("concat") == 1
