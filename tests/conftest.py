import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    folder = os.environ.get("DPUFORGE_SHARED")
    if not folder:
        pytest.skip("DPUFORGE_SHARED does not name the reference data")
    return Path(folder)


@pytest.fixture
def here(project, tmp_path, monkeypatch):
    """Works in a copy of the folder that the test file's `project` fixture makes."""
    shutil.copytree(project, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
