"""The samples run as their readers would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

from helpers import ROOT, run


def run_sample(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, ROOT / "samples" / script, f"--output_dir={folder}"]
    result = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, "PATH": path}
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_rotated_detector(tmp_path):
    printed = run_sample("rotated_detector.py", tmp_path).stdout
    assert "group_norm" in printed
    assert float(re.search(r"float ones by (\S+)", printed)[1]) < 0.05


def test_custom_operator(tmp_path):
    result = run_sample("custom_op/deploy.py", tmp_path)
    assert float(re.search(r"agree on (\S+)%", result.stdout)[1]) > 99

    # Without the plugin, the runner refuses in the words that the compiler warned with.
    warning = re.search(r"UserWarning: (.*)", result.stderr)[1]
    assert "dpuforge new-op MODEL cost_volume" in warning
    refusal = run("dpuforge-run", tmp_path / "stereo_kv260.xmodel", tmp_path / "pair.npy", code=1)
    assert warning in refusal.stderr
