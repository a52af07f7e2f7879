"""Calibrates and trains, alone or under torchrun."""

import gc
import os
import sys
import weakref

import torch
import torch.distributed.nn  # Imported after the group is made, it would hold that for good.
from helpers import small_classifier

import dpuforge


def train(model, data, path):
    trainable = dpuforge.QatProcessor(model, data[:1]).trainable_model()
    parallel = torch.nn.parallel.DistributedDataParallel(trainable)
    optimizer = torch.optim.Adam(parallel.parameters(), 1e-3)
    for batch in data.split(10):
        optimizer.zero_grad()
        parallel(batch).square().mean().backward()
        optimizer.step()
    torch.save(trainable.state_dict(), path)


def end_group():
    """Gloo's threads end with the group. One that is still busy when Python exits aborts it."""
    group = weakref.ref(torch.distributed.group.WORLD)
    gc.collect()
    torch.distributed.destroy_process_group()
    assert group() is None, "something still holds the group"


rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
if world > 1:
    torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
model, data = small_classifier(), torch.randn(60, 3, 16, 16)[rank::world]
quantizer = dpuforge.torch_quantizer("calib", model, data[:1], output_dir=sys.argv[1])
quantizer.quant_model(data)
quantizer.export_quant_config()

if world > 1:
    train(model, data, f"{sys.argv[1]}/rank{rank}.pt")
    end_group()
