"""The settings reference, written from the settings' own definitions."""

import json
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from striate.protocols.loading import DESIGNS
from striate.protocols.protocol import Protocol, Scanned
from striate.protocols.rig import Rig
from striate.protocols.settings import Settings
from striate.protocols.study import StudySettings

_WORDS = {int: "whole number", float: "number", str: "text", bool: "true or false"}
_INTRODUCTION = """\
# Settings reference

`striate settings` prints this page. A setting with no default must be given, or come through `extends`; the
[built-in protocols](../protocols/builtin) hold the published values.
"""


def _kind(annotation: Any) -> str:
    origin, parts = get_origin(annotation), [part for part in get_args(annotation) if part is not NoneType]
    if origin in (Annotated, Union, UnionType):
        return _kind(parts[0])
    if origin is Literal:
        return ", ".join(f"`{json.dumps(part)}`" for part in parts)
    if origin is tuple:
        return f"list{'' if ... in parts else f' of {len(parts)}'}: {_kind(parts[0])}"
    return f"table: {_kind(parts[1])}" if origin is dict else _WORDS[annotation]


def _rows(fields: dict[str, FieldInfo], prefix: str = "") -> Iterator[str]:
    for name, field in fields.items():
        named = get_origin(field.annotation) is dict
        inner = get_args(field.annotation)[1] if named else field.annotation
        if isinstance(inner, type) and issubclass(inner, Settings):
            yield from _rows(inner.model_fields, f"{prefix}{name}.{'NAME.' * named}")
            continue
        default = (
            ""
            if field.is_required()
            else "unset"
            if field.default is None
            else f"`{json.dumps(field.default)}`"
        )
        meaning = " ".join((field.description or "").split())
        yield f"| `{prefix}{name}` | {_kind(field.annotation)} | {default} | {meaning} |"


def _section(title: str, model: type[Settings], base: type[Settings] = Settings, lead: str = "") -> str:
    own = {name: field for name, field in model.model_fields.items() if name not in base.model_fields}
    table = ["| Setting | Takes | Default | Meaning |", "|---|---|---|---|", *_rows(own)]
    return "\n".join([f"## {title}", "", *[lead, ""] * bool(lead), *table, ""])


def settings_reference() -> str:
    sections = [
        _INTRODUCTION,
        _section("study.toml", StudySettings),
        _section("rig.toml", Rig),
        _section("Every protocol", Protocol),
        _section("Every scanner protocol", Scanned, Protocol),
    ]
    for name, design in DESIGNS.items():
        tasks = design.tasks if issubclass(design, Scanned) else ()
        lead = f"Its tasks: {', '.join(f'`{task}`' for task in tasks)}." if tasks else "It needs no scanner."
        sections.append(_section(f"The design {name}", design, Scanned if tasks else Protocol, lead))
    return "\n".join(sections)
