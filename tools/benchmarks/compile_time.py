"""Time and peak memory of compiling ResNet-50, and whether every run gives the same bytes."""

import subprocess
import tempfile
import time
from pathlib import Path

import torch
import torchvision

import dpuforge


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, "net_int.xmodel"), Path(scratch, "net.xmodel")
        dpuforge.quantize(torchvision.models.resnet50(), [torch.randn(1, 3, 224, 224)], source)
        for target in ("B512", "B4096"):
            # Through `time`, as a child of this process would inherit its peak memory.
            command = ["time", "-f", "%M", "dpuforge", "compile", str(source)]
            command += [f"--target={target}", f"--output={output}"]
            contents = set()
            for _ in range(2):
                start = time.perf_counter()
                done = subprocess.run(command, capture_output=True, check=True)
                seconds = time.perf_counter() - start
                contents.add(output.read_bytes())
            megabytes = int(done.stderr.split()[-1]) / 1000
            print(
                f"{target}: {seconds:.1f} s, {megabytes:.0f} MB, same bytes: {len(contents) == 1}"
            )


if __name__ == "__main__":
    main()
