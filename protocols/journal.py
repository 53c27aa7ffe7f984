"""Reading a journal: JSON Lines, a header and then records with a `kind` and a time `t`."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import orjson

from striate.protocols.files import check_format
from striate.protocols.stepping import Record


@dataclass(frozen=True)
class Journal:
    header: Record
    records: list[Record]
    by_kind: dict[str, list[Record]]
    n_damaged: int
    """Lines before the last that could not be read."""

    def of(self, kind: str) -> list[Record]:
        return self.by_kind.get(kind, [])

    @property
    def started(self) -> bool:
        """Whether it got as far as its first pulse or, without a scanner, the press that starts it."""
        return bool(self.of("pulse") or self.of("started"))


def parse_record(line: bytes) -> Record | None:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        return None
    return record if isinstance(record, dict) and "kind" in record else None


def read_header(path: Path) -> Record | None:
    """The first record, or None if the run died before it was written."""
    if not path.exists():
        return None
    with path.open("rb") as file:
        header = parse_record(file.readline())
    if header is not None:
        check_format(header.get("format_version"), path)
    return header


def read_journal(path: Path) -> Journal | None:
    """Every whole record of a journal, wherever it was cut; None if it has no header."""
    if (header := read_header(path)) is None:
        return None
    with path.open("rb") as file:
        parsed = [parse_record(line) for line in file][1:]
    records = [record for record in parsed if record is not None]
    by_kind = defaultdict(list)
    for record in records:
        by_kind[record["kind"]].append(record)
    return Journal(header, records, dict(by_kind), parsed[:-1].count(None))
