"""Fixtures that every folder of tests may use."""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from striate.cli.xvfb import virtual_screen

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session", autouse=True)
def user_data(tmp_path_factory):
    """Keeps spare journals and cached images out of the user's own folders, but not downloaded weights."""
    folder = tmp_path_factory.mktemp("user-data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(folder))
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME") or str(cache / "huggingface"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("user-cache")))
        yield folder


@pytest.fixture(scope="session")
def screen():
    """The DISPLAY of a virtual screen, to put in the environment of a process that opens a window."""
    if sys.platform != "linux":
        pytest.skip("Tests of the window need Xvfb, which runs on Linux only.")
    with virtual_screen() as display:
        yield display


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real public data sets."""
    folder = Path(os.environ.get("STRIATE_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"There is no real data in {folder}. Set STRIATE_TEST_DATA to its folder.")
    return folder.resolve()
