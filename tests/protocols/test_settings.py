"""Protocol and rig files as people write them."""

import tomllib

import pytest

from striate.protocols.errors import StriateError
from striate.protocols.loading import load_protocol
from striate.protocols.rig import Rig
from striate.protocols.settings import commented_toml, validate

BASE = 'extends = "occlusion-block"\n'


def load(folder, content, name="mine"):
    (folder / f"{name}.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_protocol(name, folder)


def test_a_protocol_changes_only_what_it_names(tmp_path):
    load(tmp_path, BASE + "tr_s = 2\nscenes.on_s = 0.1", "occlusion-block")
    protocol = load(tmp_path, BASE + "scenes.off_s = 0.3")
    assert (protocol.name, protocol.tr_s, protocol.scenes.on_s, protocol.scenes.off_s) == (
        "mine",
        2,
        0.1,
        0.3,
    )
    assert protocol.blocks == load_protocol("occlusion-block").blocks


def test_a_suffix_in_capitals_still_names_a_file(tmp_path):
    (tmp_path / "MINE.TOML").write_text(BASE)
    assert load_protocol(tmp_path / "MINE.TOML").name == "MINE"


def test_a_file_from_notepad_reads_the_same(tmp_path):
    text = BASE + "scenes.files = ['café.png', 'indoor\\hall.jpg']\n"
    protocol = load(tmp_path, text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert protocol.scenes.files == ("café.png", "indoor/hall.jpg")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BASE + "blocks.blok_s = 8", "no setting 'blok_s'. Did you mean 'block_s'"),
        (BASE + "tr_s = 1,5", "not valid TOML.*line 2"),
        (BASE + "tr_s = nan", "tr_s is nan"),
        (BASE + "tr_s = true", "tr_s is true"),
        (BASE + "tr_s = 2000", "tr_s is 2000"),
        (BASE + "blocks.block_s = 12.1", "not a whole number of 0.4 s flashes. Use 12"),
        (BASE + "scenes.files = ['../a.png', 'b.png']", "outside the stimuli folder"),
        (BASE + "scenes.files = ['a.png', 'a.jpg']", "two scenes are named 'a'"),
        (BASE + "scenes.size_deg = [20, 16]", "reaches past the occluder. Use at most 8.35"),
        ("extends = 'mine'", "goes round in a circle"),
        ("extends = 'occlusion_block'", "Did you mean 'occlusion-block'"),
        ("", "design is missing"),
        (BASE.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_protocol_gets_a_message_that_names_the_file(tmp_path, content, message):
    with pytest.raises(StriateError, match=rf"mine\.toml.*{message}"):
        load(tmp_path, content)


def test_a_commented_rig_file_reads_back():
    rig = Rig(scanner={"source": "serial", "port": "COM3", "pulse": "\x01"}, spare_folder="D:\\spare")
    assert validate(Rig, tomllib.loads(commented_toml(rig)), "rig.toml") == rig


def test_keys_may_be_written_as_numbers_or_characters():
    rig = Rig(scanner={"pulse": "="}, buttons={"keys": [5, "B"]})
    assert [rig.buttons.signal(key)[1] for key in (rig.scanner.pulse, *rig.buttons.keys)] == [
        "equal",
        "5",
        "b",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("buttons.keys = [4, 5]", "'5' has two meanings"),
        ("scanner.source = 'serial'", "port is not set"),
        ("scanner = {source = 'serial', port = 'COM3', pulse = '53'}", "not one serial byte"),
        ("scanner.skip_pulses = true", "skip_pulses is true"),
        ("screen.distance_cm = 0", "distance_cm is 0"),
    ],
)
def test_a_bad_rig_is_refused(text, message):
    with pytest.raises(StriateError, match=message):
        validate(Rig, tomllib.loads(text), "rig.toml")
