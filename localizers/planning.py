"""From a protocol to a plan, passing each design the localizers it needs."""

from pathlib import Path

from striate.localizers.mapping import mapping_blocks
from striate.protocols.errors import StriateError
from striate.protocols.occlusion import block_schedule
from striate.protocols.plan import Plan
from striate.protocols.protocol import Protocol, load_protocol
from striate.protocols.rig import Rig
from striate.protocols.study import MAX_RUN, Study, label


def plan_run(
    protocol: Protocol | str | Path,
    study: Path | str | None = None,
    *,
    sub: str = "01",
    ses: str | None = None,
    run: int = 1,
    seed: int | None = None,
) -> Plan:
    """The plan of one run. The same participant, visit, run and seed always give the same plan.

    A study supplies its protocols, its rig and the default seed; without one, the rig is the emulated
    one and the seed is 0.
    """
    opened = Study.open(study) if study is not None else None
    if not isinstance(protocol, Protocol):
        protocol = opened.protocol(protocol) if opened else load_protocol(protocol)
    if not 1 <= run <= MAX_RUN:
        raise StriateError(f"--run is {run}. Use 1 to {MAX_RUN}.")
    if seed is None:
        seed = opened.settings.seed if opened else 0
    if not 0 <= (seed := int(seed)) < 2**63:
        raise StriateError(f"The seed is {seed}. Use a whole number from 0 to {2**63 - 1}.")
    series = (seed, label("sub", sub), None if ses is None else label("ses", ses))
    schedule = block_schedule(protocol, series, int(run), *mapping_blocks(protocol))
    return Plan(protocol, opened.rig if opened else Rig(), schedule, seed)
