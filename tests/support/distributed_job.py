"""Calibrates and trains, alone or under torchrun."""

import os
import sys

import torch
from helpers import small_classifier

import dpuforge

rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
if world > 1:
    torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
model, data = small_classifier(), torch.randn(60, 3, 16, 16)[rank::world]
quantizer = dpuforge.torch_quantizer("calib", model, data[:1], output_dir=sys.argv[1])
quantizer.quant_model(data)
quantizer.export_quant_config()

if world > 1:
    trainable = dpuforge.QatProcessor(model, data[:1]).trainable_model()
    parallel = torch.nn.parallel.DistributedDataParallel(trainable)
    optimizer = torch.optim.Adam(parallel.parameters(), 1e-3)
    for batch in data.split(10):
        optimizer.zero_grad()
        parallel(batch).square().mean().backward()
        optimizer.step()
    torch.save(trainable.state_dict(), f"{sys.argv[1]}/rank{rank}.pt")
    torch.distributed.destroy_process_group()
