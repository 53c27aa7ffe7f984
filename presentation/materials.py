"""A plan's images, found, hashed and made ready to show."""

from dataclasses import dataclass
from pathlib import Path

from striate.localizers.stand_ins import is_stand_in, write_stand_ins
from striate.presentation.sprites import Sprite, render_sprites
from striate.protocols.designs.localizers import Floc
from striate.protocols.designs.occlusion import NORMALIZED
from striate.protocols.errors import StriateError
from striate.protocols.images import file_hash
from striate.protocols.pictures import Photo
from striate.protocols.plan import Plan


@dataclass(frozen=True)
class Materials:
    hashes: dict[str, str]
    """Of each image file."""
    sprites: dict[str, Sprite]


def gather(plan: Plan, stimuli: Path, emulated: bool) -> Materials:
    """Everything that can be wrong with the stimuli is found here, before anyone waits for them."""
    protocol = plan.protocol
    files = sorted(
        {picture.file for picture in plan.schedule.pictures.values() if isinstance(picture, Photo)}
    )
    if not emulated and any(map(is_stand_in, files)):
        folder = stimuli / protocol.images.folder if isinstance(protocol, Floc) else stimuli
        raise StriateError(
            f"{protocol.name} would show stand-ins, which only rehearse. Put its images in {folder}."
        )
    write_stand_ins(stimuli, files)
    for file in files:
        if not (stimuli / file).is_file():
            made = file.startswith(f"{NORMALIZED}/")
            remedy = (
                f"Run striate prepare {protocol.name}" if made else "Put the image there, or correct its name"
            )
            raise StriateError(f"{stimuli / file} does not exist. {remedy}.")
    hashes = {file: file_hash(stimuli / file) for file in files}
    return Materials(hashes, render_sprites(plan, stimuli, hashes))
