"""Typed TOML settings: each is defined once, and its docstring becomes the comment in a new file."""

import json
import textwrap
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import read_text


class Settings(BaseModel):
    """Base of every settings table: frozen, and refusing names it does not know."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, coerce_numbers_to_str=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_slips(cls, values: Any) -> Any:
        for name, value in values.items() if isinstance(values, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(f"there is no setting {name!r}. {suggestion(name, cls.model_fields)}")
            if (
                isinstance(value, bool) and cls.model_fields[name].annotation is not bool
            ):  # would count as 1 or 0
                raise ValueError(f"{name} is {str(value).lower()}, but it is not a switch. Give it a value.")
        return values


def read_toml(path: Path) -> dict[str, Any]:
    """The contents of a TOML file."""
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise StriateError(
            f"{path} is not valid TOML: {error}. Text needs straight quotes, and decimals a point."
        ) from error


def validate[Model: BaseModel](model: type[Model], values: object, source: Path | str) -> Model:
    """Build `model` from `values`, or say which value in `source` is wrong."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "value_error":
            problem = f"{where}: " * bool(where) + str(fault["ctx"]["error"])
        elif fault["type"] == "missing":
            problem = f"{where} is missing. Add it."
        else:
            problem = f"{where} is {fault['input']!r}. {fault['msg']}."
        raise StriateError(f"{source}: {problem}") from error


def commented_toml(settings: Settings, table: str = "") -> str:
    """`settings` as TOML, each value under its description. Unset values are commented out.

    `table` is the name of the table that holds them, with a dot after it.
    """
    plain, tables = [], []
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        comment = "".join(f"# {line}\n" for line in textwrap.wrap(field.description or "", 98))
        if isinstance(value, Settings):
            tables.append(f"\n{comment}[{table}{name}]\n{commented_toml(value, f'{table}{name}.')}")
        elif isinstance(value, dict):
            tables.append(f"\n{comment}{_named_tables(f'{table}{name}', value, field.examples)}")
        elif value is None:
            plain.append(f"{comment}# {name} = {json.dumps((field.examples or [''])[0])}\n")
        else:
            plain.append(f"{comment}{name} = {json.dumps(value, ensure_ascii=False)}\n")
    return "".join(plain + tables)


def _named_tables(table: str, named: dict[str, Settings], examples: list[Any] | None) -> str:
    """A table for each name or, with none, commented examples: TOML could add nothing to an empty `{}`."""
    values = {name: own.model_dump(exclude_defaults=True) for name, own in named.items()}
    lines = []
    for name, own in (values or (examples or [{}])[0]).items():
        lines += [
            f"[{table}.{name}]",
            *(f"{key} = {json.dumps(own[key], ensure_ascii=False)}" for key in own),
        ]
    return "".join(f"{'# ' * (not named)}{line}\n" for line in lines)
