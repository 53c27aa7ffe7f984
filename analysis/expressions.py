"""Contrasts as people type them: `faces - houses`, `animate = (cat + dog) / 2 - chair`."""

import ast
import re
from collections.abc import Sequence

import numpy as np

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.geometry import Floats

_MAX_LENGTH = 5000
_FORM = "Write a sum of conditions with weights, such as 'name = (cat + dog) / 2 - chair'."
_WORDS = {"-": " minus ", "+": " plus "}


def parse_contrast(text: str, conditions: Sequence[str]) -> tuple[str, Floats]:
    """The contrast's name, fit for a file's, and its weight on each of `conditions`.

    A condition's label is matched as it stands, spaces and signs included; the longest that fits wins.
    A number before * or after / is a weight, even if a condition has it as its label.
    """
    if len(text) > _MAX_LENGTH:
        raise StriateError(f"A contrast has {len(text):,} characters; the limit is {_MAX_LENGTH:,}.")
    labels = "|".join(re.escape(name) for name in sorted(conditions, key=len, reverse=True))
    tokens = re.compile(
        r"(?P<weight>(?<![\w.])[\d.]+(?=\s*\*)|/\s*[\d.]+)"
        rf"|(?P<label>{labels})(?=\s*(?:[-+)*/]|$))|(?P<unknown>[^-+*/()\s][^-+*/()]*)"
    )
    named = re.match(r"\s*(\w+)\s*=", text)
    if named and any(name.startswith(named[0].lstrip()) for name in conditions):  # a label such as size=2
        named = None
    formula = text[named.end() :] if named else text

    def as_python(token: re.Match[str]) -> str:
        if word := token["unknown"]:
            if re.fullmatch(r"[\d.]+\s*", word) and "*" in formula:
                return word
            raise StriateError(
                f"The contrast {text!r} names no condition {word.strip()!r}. "
                f"{suggestion(word.strip(), conditions)}"
            )
        return token["weight"] or f" c{conditions.index(token['label'])} "

    try:
        weights = _evaluate(
            ast.parse(tokens.sub(as_python, formula).strip(), mode="eval").body, len(conditions)
        )
    except (SyntaxError, ValueError, ZeroDivisionError, RecursionError) as error:
        raise StriateError(f"The contrast {text!r} cannot be read. {_FORM}") from error
    if isinstance(weights, float) or not weights.any():
        raise StriateError(f"The contrast {text!r} gives every condition the weight 0. {_FORM}")
    words = re.findall(
        r"[A-Za-z0-9]+", named[1] if named else re.sub(r"[-+]", lambda sign: _WORDS[sign[0]], text)
    )
    name = "".join(word[0].upper() + word[1:] if i else word for i, word in enumerate(words))
    if not 0 < len(name) <= 80:
        raise StriateError(f"The contrast {text!r} needs a short name of letters and digits. {_FORM}")
    return name, weights


def _evaluate(node: ast.expr, n_conditions: int) -> Floats | float:
    match node:
        case ast.Name(id=name):
            return np.eye(1, n_conditions, int(name[1:])).ravel()
        case ast.Constant(value=int() | float() as value):
            return float(value)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
            return (-1 if isinstance(sign, ast.USub) else 1) * _evaluate(operand, n_conditions)
        case ast.BinOp(left=left, op=operator, right=right):
            a, b = _evaluate(left, n_conditions), _evaluate(right, n_conditions)
            match operator, isinstance(a, float), isinstance(b, float):
                case (ast.Add(), False, False):
                    return a + b
                case (ast.Sub(), False, False):
                    return a - b
                case (ast.Mult(), True, _) | (ast.Mult(), _, True):
                    return a * b
                case (ast.Div(), _, True):
                    return a * (1 / b)
    raise ValueError
