"""Each page's `sh` and `python` examples run, in order, in an empty folder."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from striate.protocols.reference import settings_reference

ROOT = Path(__file__).parents[1]
PAGES = sorted((ROOT / "docs").glob("*.md"))


def examples(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, code in examples(page):
        command = ["bash", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    links = {
        page: {page.parent / to for to in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))}
        for page in [ROOT / "README.md", *PAGES]
    }
    assert [target for targets in links.values() for target in targets if not target.exists()] == []
    assert set(PAGES) <= links[ROOT / "README.md"]


def test_the_settings_reference_is_current():
    page = (ROOT / "docs" / "settings.md").read_text("utf-8")
    assert page == settings_reference(), "Run: striate settings > docs/settings.md"
