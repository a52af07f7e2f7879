"""Has another compiler check every source file of a build, without generating code.

Usage: check_compiler.py COMPILER BUILD_FOLDER JOBS
"""

import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def accepts(compiler: str, entry: dict[str, str]) -> bool:
    command = [compiler, *shlex.split(entry["command"])[1:], "-fsyntax-only"]
    return subprocess.run(command, cwd=entry["directory"]).returncode == 0


def main(compiler: str, build: str, jobs: str) -> int:
    entries = json.loads(Path(build, "compile_commands.json").read_text())
    with ThreadPoolExecutor(int(jobs)) as pool:
        accepted = sum(pool.map(lambda entry: accepts(compiler, entry), entries))
    print(f"{compiler} accepts {accepted} of {len(entries)} files")
    return int(accepted < len(entries) or not entries)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
