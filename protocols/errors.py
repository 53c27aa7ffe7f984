"""The one error that is meant for users, and helpers that word it."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class StriateError(Exception):
    """Bad input or a failed check. The message names the file, the value and the fix."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest right name, or all of them if none is near."""
    names = sorted(choices)
    near = difflib.get_close_matches(word.lower(), names, n=1)
    return f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(names) or 'nothing'}."


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional package into one line with the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        command = 'pip install ".[synthesis]"' if extra == "synthesis" else "python bootstrap.py install"
        raise StriateError(f"{error.name} is not installed. In the striate folder, run: {command}") from error
    except ImportError as error:
        raise StriateError(
            f"The {extra} extra needs a system library ({error}). "
            "In the striate folder, run: python bootstrap.py install"
        ) from error
