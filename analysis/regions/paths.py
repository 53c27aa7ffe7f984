"""Messages fit to be stored with results, which hold no absolute path."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

_START = r"""(?<![^\s('"])"""
_ABSOLUTE = re.compile(_START + r"(?:[A-Za-z]:)?[\\/](?:[^\s\\/]+[\\/])+")


def relative_text(text: str, folders: Iterable[Path]) -> str:
    """`text` with its paths taken from the first of `folders` that holds them, or else as bare names."""
    for folder in folders:
        for form in (folder.resolve(), folder.absolute(), folder):
            text = re.sub(_START + re.escape(f"{form}{os.sep}"), "", text)
    return _ABSOLUTE.sub("", text)
