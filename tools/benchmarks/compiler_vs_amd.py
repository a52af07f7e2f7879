"""Compiles AMD's compiled models again, and compares the two programs by the cycle model.

    python tools/benchmarks/compiler_vs_amd.py $DPUFORGE_SHARED/vendor/*.b*.xmodel

Each model is compiled for its own DPU. The figures are estimates, and the same on every machine.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any


def dpuforge(*arguments: str | Path) -> Any:
    command = ["dpuforge", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def totals(report: Any) -> tuple[int, int]:
    """Cycles and DDR bytes, over all DPU subgraphs."""
    estimates = [subgraph["estimate"] for subgraph in report["dpu_subgraphs"]]
    return (
        sum(estimate["cycles"] for estimate in estimates),
        sum(estimate["loaded_bytes"] + estimate["saved_bytes"] for estimate in estimates),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="xmodels from AMD's compiler")
    print("| Model | AMD's cycles | Ours | Ratio | AMD's DDR bytes | Ours | Ratio |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    ratios = []
    for model in parser.parse_args().models:
        theirs = dpuforge("profile", model)
        with tempfile.TemporaryDirectory() as folder:
            target = theirs["dpu_subgraphs"][0]["target"]
            ours = dpuforge("compile", model, f"--target={target}", f"--output={folder}/m.xmodel")
        pairs = list(zip(totals(theirs), totals(ours), strict=True))
        ratios.append([new / old for old, new in pairs])
        cells = " | ".join(f"{old:,} | {new:,} | {new / old:.2f}" for old, new in pairs)
        print(f"| `{model.stem}` | {cells} |")
    for name, pick in ("Median", statistics.median), ("Lowest", min), ("Highest", max):
        cycles, traffic = map(pick, zip(*ratios, strict=True))
        print(f"| {name} | | | {cycles:.2f} | | | {traffic:.2f} |")


if __name__ == "__main__":
    main()
