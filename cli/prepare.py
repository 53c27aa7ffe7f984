"""Making a protocol's stimuli ready. This crosses packages: a run itself never imports synthesis."""

from pathlib import Path

from striate.localizers.planning import plan_run
from striate.localizers.stand_ins import is_stand_in
from striate.presentation.materials import gather
from striate.presentation.sprites import cache_photos
from striate.protocols.designs.occlusion import OcclusionBlock, OcclusionEvent
from striate.protocols.protocol import Protocol
from striate.protocols.study import Study

_SCENE_WIDTH_PX = 1024


def make_derived_images(study: Study, protocol: Protocol) -> None:
    """The normalized scenes, if the protocol shows them and they do not exist yet."""
    if not (isinstance(protocol, OcclusionBlock | OcclusionEvent) and (scenes := protocol.scenes).normalize):
        return
    paths = [study.stimuli / file for file in scenes.shown_files(study.stimuli)]
    if not all(path.exists() for path in paths):
        from striate.synthesis.transform import normalise_scenes

        size_px = _SCENE_WIDTH_PX, round(_SCENE_WIDTH_PX * scenes.size_deg[1] / scenes.size_deg[0])
        normalise_scenes([study.stimuli / file for file in scenes.files], paths[0].parent, size_px=size_px)


def prepare_stimuli(
    protocol: str | Path,
    study: Path | str,
    *,
    sub: str = "01",
    ses: str | None = None,
    emulate: bool = True,
) -> dict[str, str]:
    """Make a protocol's derived images, then check and cache those of all its runs; return their hashes.

    Without `emulate`, stand-ins are refused.
    """
    opened = Study.open(study)
    make_derived_images(opened, settings := opened.protocol(protocol))
    plan = plan_run(settings, study, sub=sub, ses=ses)
    hashes = gather(plan, opened.stimuli, emulate).hashes
    others = [photo for photo in plan.schedule.pool if not (photo.file in hashes or is_stand_in(photo.file))]
    return hashes | cache_photos(plan, opened.stimuli, others)
