"""A quantization script as Vitis AI's users write it. It names nothing of dpuforge."""

import argparse

import numpy as np
import torch
from cases import CASES, inputs_like

from pytorch_nndct.apis import torch_quantizer

parser = argparse.ArgumentParser()
parser.add_argument("-q", "--quant_mode", choices=["calib", "test"])
mode = parser.parse_args().quant_mode

model, example = CASES["rotated_fcos_raw"]()
quantizer = torch_quantizer(mode, model, (example[0]), device=torch.device("cuda"))
quant_model = quantizer.quant_model.eval()
with torch.no_grad():
    if mode == "calib":
        quant_model(torch.cat([inputs_like(example, draw)[0] for draw in range(4)]))
        quantizer.export_quant_config()
    else:
        for name, module in ("float", model), ("quantized", quant_model):
            np.savez(name, *(level.numpy() for branch in module(*example) for level in branch))
        np.save("picture", example[0].permute(0, 2, 3, 1).numpy())
        quantizer.export_xmodel(deploy_check=True)
