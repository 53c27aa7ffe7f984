"""The rig file: one room's screen, scanner, buttons and eye tracker."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from striate.protocols.settings import Settings

Pixels = Annotated[int, Field(ge=64, le=16384)]
Chance = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=1000)]
ABORT_KEY = "escape"
# PsychoPy's names for keys that people write as the character, or that differ between systems.
_KEY_NAMES = {"=": "equal", "`": "quoteleft", "grave": "quoteleft", " ": "space", "esc": ABORT_KEY}


def key_name(key: str) -> str:
    """The one name that striate uses for a key."""
    return _KEY_NAMES.get(key.lower(), key.lower())


class Screen(Settings):
    size_px: tuple[Pixels, Pixels] = (1024, 768)
    """Width and height in pixels."""
    size_cm: tuple[PositiveFloat, PositiveFloat] = (40.0, 30.0)
    """Width and height of the whole picture, measured on the screen."""
    distance_cm: PositiveFloat = 80.0
    """From the eye to the screen, along the path of the light."""
    visible_cm: tuple[PositiveFloat, PositiveFloat] | None = Field(None, examples=[[36.0, 28.0]])
    """Width and height of the central part that the participant can see, if the bore hides the rest."""
    refresh_hz: float = Field(60.0, ge=24, le=500)
    """Refresh rate. A real run measures it, and refuses a screen that disagrees."""
    number: int = Field(0, ge=0)
    """Which screen shows the stimulus; 0 is the first."""
    fullscreen: bool = False
    """Fill that screen. Use true with a participant."""
    vsync: bool = True
    """False paces frames by the computer's clock, for a screen that does not report its refresh. Onsets
    can then be a frame off, and every such run carries a warning."""


class Connection(Settings):
    """How signals reach the computer."""

    source: Literal["keyboard", "serial"] = "keyboard"
    """How the signal arrives: "keyboard" or "serial"."""
    port: str | None = Field(None, examples=["COM3"])
    """The serial port. Scanner and buttons may share one."""
    baud: int = Field(57600, gt=0)
    """Speed of the serial port."""

    def signal(self, symbol: str) -> tuple[str, str]:
        """The device, and the name under which it reports `symbol`."""
        if self.source == "keyboard":
            return "keyboard", key_name(symbol)
        if not self.port:
            raise ValueError('source is "serial" but port is not set. Add the port.')
        if len(symbol) != 1 or ord(symbol) > 255:
            raise ValueError(rf'{symbol!r} is not one serial byte. Write it like "5" or "\u0001".')
        return self.port, symbol


class Scanner(Connection):
    pulse: str = "5"
    """The key or serial byte that marks each volume."""
    skip_pulses: Count = 0
    """Pulses to wait through before the stimulus starts."""
    discarded_volumes: Count = 0
    """Volumes at the start that sent a pulse but are not in the image you will analyse. Dummy scans
    that send no pulse count in neither setting."""

    def lead_s(self, tr_s: float) -> float:
        """Time from the first stored volume to the start of the stimulus."""
        return (self.skip_pulses - self.discarded_volumes) * tr_s


class Buttons(Connection):
    keys: tuple[str, ...] = Field(("1", "2", "3", "4"), min_length=1)
    """The key or serial byte of button 1, button 2, and so on."""


class Tracker(Settings):
    address: str | None = Field(None, min_length=1, examples=["address of the EyeLink host"])
    """Leave this out to run without an eye tracker. A rehearsal never connects to it."""
    calibration: Literal["HV3", "HV5", "HV9", "HV13"] = "HV9"
    """Layout of the calibration targets: "HV3", "HV5", "HV9" or "HV13"."""


class Emulation(Settings):
    clock_error_ppm: float = Field(20.0, ge=-100_000, le=2_000_000)
    """How much longer a second of the scanner's is than one of the computer's."""
    pulse_jitter_ms: float = Field(0.3, ge=0, le=20)
    """Standard deviation of the pulses' arrival times."""
    missed_pulses: Chance = 0.0
    """Chance that a pulse, other than the first and last, is lost."""
    doubled_pulses: Chance = 0.0
    """Chance that a pulse arrives twice."""
    miss_first_pulse: bool = False
    """Lose the first pulse, which shifts the whole run by a volume."""
    wall_clock_step_s: float = 0.0
    """Step the clock that stamps key presses by this much, half-way through the run."""
    dropped_frames: float = Field(0.0, ge=0, le=0.5)
    """Chance that a frame of a headless run comes one refresh late."""
    hit_rate: Chance = 0.92
    """Chance that the participant answers a task target."""
    false_alarms_per_min: float = Field(0.2, ge=0, le=600)
    """Button presses with no target."""
    gaze_hz: Literal[0, 250, 500, 1000, 2000] = 250
    """Sampling rate of the tracker; 0 rehearses without one."""
    blinks_per_min: float = Field(10.0, ge=0, le=60)
    """Blinks, of about 150 ms."""
    glances_per_min: float = Field(0.2, ge=0, le=60)
    """Looks away from fixation, of about 400 ms."""
    tracker_lost_at_s: float | None = Field(None, ge=0, examples=[300.0])
    """Cut the tracker's link this long after recording starts."""


class Rig(Settings):
    """Everything about the room that a protocol should not need to know."""

    emulated: bool = True
    """An emulated rig only rehearses. Set this to false once the values below are your room's."""
    spare_folder: str | None = Field(None, min_length=1, examples=["D:/striate-spare"])
    """Holds a second copy of the journal during a run; best on another disk. The default is in the
    user's application data."""
    screen: Screen = Screen()
    scanner: Scanner = Scanner()
    buttons: Buttons = Buttons()
    tracker: Tracker = Tracker()
    emulation: Emulation = Emulation()
    """How the scanner, participant and tracker behave under --emulate."""

    @model_validator(mode="after")
    def _check_signals(self) -> Self:
        signals = [("keyboard", ABORT_KEY), self.scanner.signal(self.scanner.pulse)]
        signals += [self.buttons.signal(key) for key in self.buttons.keys]
        for signal in signals:
            if signals.count(signal) > 1:
                raise ValueError(
                    f"{signal[1]!r} has two meanings. scanner.pulse, each of buttons.keys and the "
                    f"abort key ({ABORT_KEY}) must differ."
                )
        if signals[1][0] == signals[2][0] != "keyboard" and self.scanner.baud != self.buttons.baud:
            raise ValueError("scanner and buttons share a port, so their baud must be the same.")
        return self
