"""The synths that a call asks for: their files, and what each file must have been made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from striate.protocols.images import file_hash, read_image
from striate.protocols.ordering import seeded
from striate.synthesis.made import Record, already_made, save_png
from striate.synthesis.recipe import Condition, Recipe


@dataclass(frozen=True)
class Natural:
    """A source image, and its square copy among the results."""

    source: Path
    path: Path
    identity: Record

    @classmethod
    def check(cls, source: Path, out: Path, size_px: int) -> "Natural":
        """Refuse a source that cannot be read, or whose name another image has taken in `out`."""
        path = out / f"{source.stem}_natural.png"
        if not source.is_file() or not path.exists():
            read_image(source, (size_px, size_px))
        identity = {"image": source.stem, "source_sha256": file_hash(source), "size_px": size_px}
        already_made(path, identity)
        return cls(source, path, identity)

    def save(self) -> None:
        if not self.path.exists():
            save_png(self.path, read_image(self.source, (self.identity["size_px"],) * 2), self.identity)


@dataclass(frozen=True)
class Order:
    """One synth, and perhaps its matched copy."""

    natural: Natural
    condition: Condition
    path: Path
    matched_path: Path | None
    identity: Record

    @property
    def seed(self) -> int:
        """One seed for several conditions would make their images alike, so each has its own."""
        keys = (self.identity[key] for key in ("seed", "image", "layer", "grid", "sample"))
        return int(seeded(*keys).integers(2**31))

    @property
    def finished(self) -> bool:
        return False not in {
            already_made(path, self.identity) for path in (self.path, self.matched_path) if path
        }


def orders_for(
    natural: Natural,
    conditions: Sequence[Condition],
    samples: int,
    match: bool,
    recipe: Recipe,
    weights_hash: str | None,
) -> list[Order]:
    orders = []
    for condition in conditions:
        for sample in range(1, samples + 1):
            path = natural.path.with_stem(f"{natural.source.stem}_{condition.name}_s{sample}")
            own = {"layer": condition.layer, "grid": f"{condition.grid}x{condition.grid}", "sample": sample}
            identity = natural.identity | own | recipe.model_dump() | {"weights_sha256": weights_hash}
            matched_path = path.with_stem(f"{path.stem}_matched") if match else None
            orders.append(Order(natural, condition, path, matched_path, identity))
    return orders
