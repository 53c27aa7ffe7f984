"""The rig file: one room's screen, scanner, buttons and eye tracker."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from striate.protocols.settings import Settings

Pixels = Annotated[int, Field(ge=64, le=16384)]
Chance = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=1000)]
Reading = tuple[Annotated[int, Field(ge=0, le=255)], Annotated[float, Field(ge=0)]]
ABORT_KEY = "escape"
START_KEY = "space"
CONSOLE_KEYS = tuple(f"f{number}" for number in range(2, 10))
_INPUT_PINS = tuple(str(pin) for pin in (10, 11, 12, 13, 15))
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
    mirror: Literal["none", "left-right", "up-down", "both"] = "none"
    """Flip the picture, to undo the mirrors between screen and eye: "none", "left-right", "up-down" or
    "both". Calibration targets flip with it, so gaze is logged as the participant sees the screen."""
    luminance: tuple[Reading, ...] | None = Field(None, examples=[[[0, 0.4], [128, 21.0], [255, 98.0]]])
    """A photometer's readings, each a grey level and its cd/m2, from level 0 to 255. Given them, every
    picture is corrected so that luminance is linear in its values. See striate check --photometer."""
    lag_ms: float = Field(0.0, ge=0, le=250)
    """From a flip until the picture appears. Frames are sent that much early, and logged times include it."""
    photodiode: Literal["top-left", "top-right", "bottom-left", "bottom-right"] | None = Field(
        None, examples=["top-left"]
    )
    """A corner, as the participant would see it, with a black patch that is white for 50 ms at each onset."""
    photodiode_px: int = Field(48, ge=4, le=1024)
    """Side of that patch."""
    texture_mb: int = Field(1200, ge=1, le=1_000_000)
    """Graphics memory for a run's pictures, which are all loaded before it starts. A run that needs more is
    refused."""

    @field_validator("luminance")
    @classmethod
    def _check_readings(cls, readings: tuple[Reading, ...] | None) -> tuple[Reading, ...] | None:
        if readings is None:
            return None
        readings = tuple(sorted(readings))
        if len(readings) < 3 or (readings[0][0], readings[-1][0]) != (0, 255):
            raise ValueError("it needs readings at the levels 0 and 255, and between them.")
        for (lower, darker), (level, reading) in pairwise(readings):
            if level == lower or reading <= darker:
                raise ValueError(
                    f"level {level} reads {reading:g}, and level {lower} reads {darker:g}. Each must be "
                    "brighter than the last: correct one, or leave it out."
                )
        return readings


class Connection(Settings):
    """How signals reach the computer."""

    source: Literal["keyboard", "serial", "parallel", "none"] = "keyboard"
    """How the signal arrives: "keyboard", "serial", "parallel", or "none" if it does not."""
    port: str | None = Field(None, examples=["COM3"])
    """The serial port, or the parallel port ("/dev/parport0", "0x378"). Scanner and buttons may share one."""
    baud: int = Field(57600, gt=0)
    """Speed of the serial port."""

    def signal(self, symbol: str) -> tuple[str, str]:
        """The device, and the name under which it reports `symbol`."""
        if self.source in ("keyboard", "none"):
            return self.source, key_name(symbol)
        if not self.port:
            raise ValueError(f'source is "{self.source}" but port is not set. Add the port.')
        if self.source == "parallel" and symbol not in _INPUT_PINS:
            raise ValueError(f"{symbol!r} is no input pin of a parallel port. Use {', '.join(_INPUT_PINS)}.")
        if self.source == "serial" and (len(symbol) != 1 or ord(symbol) > 255):
            raise ValueError(rf'{symbol!r} is not one serial byte. Write it like "5" or "\u0001".')
        return self.port, symbol


class Scanner(Connection):
    pulse: str = "5"
    """The key, serial byte or parallel pin that marks each volume."""
    pulses_per_volume: int = Field(1, ge=1, le=200)
    """More than 1 if the scanner sends a pulse for each slice, or each group of slices."""
    volumes_per_pulse: int = Field(1, ge=1, le=10)
    """2 if it sends one for every second volume."""
    skip_pulses: Count = 0
    """Volumes to wait through, from the first pulse, before the stimulus starts."""
    discarded_volumes: Count = 0
    """Volumes at the start that sent a pulse but are not in the image you will analyse. Dummy scans
    that send no pulse count in neither setting."""
    start_port: str | None = Field(None, min_length=1, examples=["COM4"])
    """If the computer starts the scanner: the serial port to write to when the operator presses the space
    bar, or F5 in the console."""
    start_text: str = Field("[t]", pattern=r"^[\x00-\xff]{1,100}$")
    """What is written there."""
    start_delay_s: float = Field(0.0, ge=0, le=120)
    """From then until the first volume that is not a dummy. Only used if source is "none"."""

    def lead_s(self, tr_s: float) -> float:
        """Time from the first stored volume to the start of the stimulus."""
        return (self.skip_pulses - self.discarded_volumes) * tr_s

    @model_validator(mode="after")
    def _check_pulses(self) -> Self:
        if self.source == "none" and not self.start_port:
            raise ValueError('source is "none", so the computer must start the scanner. Set start_port.')
        if min(self.pulses_per_volume, self.volumes_per_pulse) > 1:
            raise ValueError("pulses_per_volume and volumes_per_pulse cannot both be more than 1.")
        return self


class Buttons(Connection):
    keys: tuple[str, ...] = Field(("1", "2", "3", "4"), min_length=1)
    """The key, serial byte or parallel pin of button 1, button 2, and so on."""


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
    """Chance that the participant answers a task target, or a trial."""
    accuracy: Chance | None = Field(None, examples=[0.8])
    """Chance that the answer to an oddity trial is right, whatever it shows. Left out, the answer follows
    the planted distances between its images."""
    natural_gap: float = Field(0.6, ge=0, le=0.8)
    """How unlike its pool1 1x1 synths a natural image looks. Deeper layers and finer grids leave less."""
    oddity_beta: float = Field(12.0, ge=0, le=1000)
    """The softmax's beta with which the odd image is picked; 0 guesses."""
    pair_noise: float = Field(0.2, gt=0, le=100)
    """Standard deviation of the noise on the difference between two pairs' distances."""
    threshold: float = Field(0.2, gt=0, le=1)
    """The difference in the staircase task that the participant gets right 82% of the time."""
    asleep_at_s: float | None = Field(None, ge=0, examples=[120.0])
    """The participant stops answering this long into the run."""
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
        scanner, buttons = self.scanner, self.buttons
        operators = [ABORT_KEY, *CONSOLE_KEYS, *[START_KEY] * bool(scanner.start_port)]
        signals = [scanner.signal(scanner.pulse), *(buttons.signal(key) for key in buttons.keys)]
        for signal in signals:
            if signals.count(signal) > 1 or (signal[0] == "keyboard" and signal[1] in operators):
                raise ValueError(
                    f"{signal[1]!r} has two meanings. scanner.pulse, each of buttons.keys and the "
                    f"operator's keys ({', '.join(operators)}) must differ."
                )
        shared = signals[0][0] == signals[1][0] not in ("keyboard", "none")
        if shared and (scanner.source, scanner.baud) != (buttons.source, buttons.baud):
            raise ValueError("scanner and buttons share a port, so their source and baud must be the same.")
        return self
