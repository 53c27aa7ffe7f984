"""Timing files that are odd, ambiguous or damaged are read rightly or refused."""

import pytest

from striate.analysis.importing.events import import_events
from striate.protocols.errors import StriateError

PRT = (
    "FileVersion: 2\nResolutionOfTime: Volumes\nNrOfConditions: 2\n"
    "face\n2\n1 4\n9 12\nColor: 1 2 3\nhouse\n1\n15 18\nColor: 1 2 3\n"
)
KEY = 'task001 cond001 house\ntask002 cond001 "big cat"\n'
LOG = "kind,intro.stopped,key.started,key.rt,im.started,im.stopped\n"
LOG += ',9,9,"[1, 3]",,\na,,,,12.02,13\nb,,,,20,21\n'
COLUMNS = {"onset_columns": ["im.started"], "end_columns": ["im.stopped"], "condition_columns": ["kind"]}
PULSE = COLUMNS | {"zero_columns": ["key.started", "key.rt"], "pulse": 1}
TABLE = "onset,duration,trial_type\n"


@pytest.fixture
def run(tmp_path):
    """Write files, given by name, and import them."""

    def write_and_import(files, **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        return import_events([tmp_path / n for n in files], tmp_path / "out" / "a_events.tsv", **options)

    return write_and_import


@pytest.mark.parametrize(
    ("files", "options", "rows", "note"),
    [
        ({"a.txt": "0 2 1", "b.txt": "0 0 0", "c.txt": ""}, {}, [(0, 2, "a")], "'b' has no events"),
        ({"a.txt": "1 2 1\n5 2 0"}, {}, [(1, 2, "a")], "Left out 1 row(s) of 'a' with weight 0"),
        (
            {"a": "1 2 -1\n5 2 0\n9 2 1"},
            {},
            [(1, 2, "a", -1), (5, 2, "a", 0), (9, 2, "a", 1)],
            "not use them",
        ),
        ({"a.txt": "1 2 1", "b.txt": "1 2 1"}, {}, [(1, 2, "a"), (1, 2, "b")], "cannot tell such trials"),
        ({"a.txt": "1 2 1\n9 2 1"}, {"zero_s": 4}, [(-3, 2, "a"), (5, 2, "a")], "before the first stored"),
        ({"a.txt": "1 2 1\n4 2 1\n9 2 1"}, {"join_gap_s": 1}, [(1, 5, "a"), (9, 2, "a")], "into 2 blocks"),
        ({"task002_run001/cond001.txt": "1 2 1", "condition_key.txt": KEY}, {}, [(1, 2, "big cat")], "names"),
        (
            {"a.par": "0 0 Gap\n6 1 A b 1 0 0\n12 1 A b 1 0 0"},
            {},
            [(6, 6, "A b"), (12, 6, "A b")],
            "last block",
        ),
        ({"a.par": "0 0\n6 2"}, {"last_duration_s": 3, "zero_s": -12}, [(18, 3, "2")], "by +12 s"),
        ({"a.par": "0 1 2 A\n2 0 3 NULL\n5 1 4 A"}, {}, [(0, 2, "A"), (5, 4, "A")], "condition 0"),
        ({"a.par": "0 1 50 1 0 0\n6 0 0 1 1 1"}, {"format": "mrvista"}, [(0, 6, "50")], "countdown"),
        ({"a.csv": LOG}, PULSE | {"zero_s": 2}, [(0.02, 0.98, "a"), (8, 1, "b")], "key.rt (1.000 s)"),
        ({"a.csv": LOG.replace("12.02", "12.5")}, PULSE, [(2.5, 0.5, "a"), (10, 1, "b")], "not confirm"),
        ({"a.csv": LOG.replace("[1,", "[1, 1.5,")}, PULSE, [(2.02, 0.98, "a"), (10, 1, "b")], "was missed"),
        ({"a_events.tsv": TABLE + "1,2,-45\n,2,b"}, {}, [(1, 2, "-45")], "no onset (first: line 3)"),
    ],
)
def test_odd_files_are_read_with_a_note(run, files, options, rows, note):
    result = run(files, **options)
    assert list(result.events.itertuples(index=False, name=None)) == rows
    assert note in " ".join(result.notes)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"a.txt": "1 2 1\n15,5 2 1"}, {}, r"a\.txt, line 2: the onset is '15,5'"),
        ({"a.txt": "1 2 1\n5 2"}, {}, "line 2 is '5 2'"),
        ({"a.txt": "1 2 1\n#DIV/0! 2 1"}, {}, "line 2: the onset is '#DIV/0!'"),
        ({"a.txt": "NaN 2 1\n5 2 1"}, {}, "line 1: the onset is 'NaN'"),
        ({"a.txt": "1 -2 1"}, {}, "duration is -2"),
        ({"a.txt": "120000 2000 1"}, {}, "beyond any run"),
        ({"a.txt": "0 0 0"}, {}, "no event"),
        ({"a.txt": "1 2 1"}, {"tr_s": 2}, "--tr has no effect"),
        ({"a.txt": "1 2 1"}, {"zero_s": 50}, "before the first volume"),
        ({"a_run1.txt": "1 2 1", "b_run2.txt": "5 2 1"}, {}, "different runs"),
        ({"x/a.txt": "1 2 1", "y/a.txt": "5 2 1"}, {}, "both be the condition"),
        ({"cond001.txt": "1 2 1", "condition_key.txt": KEY}, {}, "--key-task.*task001, task002"),
        (
            {"cond002.txt": "1 2 1", "condition_key.txt": KEY},
            {"key_task": "task001"},
            "no line for 'cond002'",
        ),
        ({"a.csv": "1\t2\t1"}, {}, "--format fsl"),
        ({"a.prt": PRT}, {}, "--tr"),
        ({"a.prt": PRT, "b.prt": PRT}, {"tr_s": 2}, "Give it alone"),
        ({"a.prt": PRT.replace("face\n2", "face\n3")}, {"tr_s": 2}, "line 5 is '3'. But 2 rows"),
        ({"a.prt": PRT.replace("ions: 2", "ions: 1")}, {"tr_s": 2}, "line 9.*more follows"),
        ({"a.prt": PRT.replace("1 4", "0 4")}, {"tr_s": 2}, "line 6.*from 1"),
        ({"a.prt": PRT.replace("9 12", "9 4")}, {"tr_s": 2}, "line 7.*ends before"),
        ({"a.par": "0 1 A\n6 0 B\n8 1 A"}, {}, "line 3.*--last-duration"),
        ({"a.par": "0 1 A\n6 0 B\n0 1 A"}, {}, "line 3.*not after"),
        ({"a.par": "0 1 Face\n6 0 B\n12 1 Fa"}, {}, "line 3.*'Face'"),
        ({"a.par": "0 1 50\n6 2 25\n12 0 0"}, {}, "--format fsfast.*--format mrvista"),
        ({"a.par": "0 1 2,5 1 A\n6 0 2,5 1 B"}, {}, "could be a duration"),
        ({"a.csv": LOG.replace("\n,9,9,", "\n,3,,,,\n,9,0.01,")}, PULSE, "line 3.*its routine"),
        ({"a.csv": LOG}, COLUMNS, r"--zero SECONDS.*key\.started with key\.rt"),
        ({"a.csv": LOG}, PULSE | {"pulse": None}, "line 2.*--pulse, from 1 to 2"),
        ({"a.csv": LOG}, PULSE | {"pulse": 3}, "line 2.*--pulse, from 1 to 2"),
        ({"a.csv": LOG}, PULSE | {"zero_columns": ["key.rt"]}, r"Add --zero-column key\.started"),
        ({"a.csv": LOG}, PULSE | {"zero_columns": ["key.started"]}, r"Add --zero-column key\.rt"),
        ({"a.csv": LOG + ",,40,[2],,\n"}, PULSE, "line 5, but a run has one zero"),
        ({"a.csv": LOG.replace(",9,9,", ",9,0.01,")}, PULSE, r"key\.started is 0\.01.*its routine"),
        ({"a.csv": LOG.replace("12.02", "0.02")}, PULSE, "line 3.*clocks differ"),
        ({"a.csv": LOG.replace("20,21", "0.1,21")}, PULSE, "line 4.*starts anew"),
        ({"a.csv": LOG.replace("20,21", "20,None")}, PULSE, r"line 4: im\.stopped is None.*--duration"),
        ({"a.csv": LOG + "Total,,,,32.02,34\n"}, PULSE, "line 5 is marked 'Total'"),
        ({"a.csv": LOG}, PULSE | {"durations_s": [1]}, "only one of"),
        ({"a.csv": TABLE + "1,2,a"}, {}, "--zero SECONDS"),
        ({"a_events.tsv": TABLE + "1,2,a\n90,2,a"}, {"time_unit": "ms"}, "leave --time-unit out"),
        ({"a_events.tsv": TABLE + "1,2,=A1"}, {}, "line 2.*'=A1'"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(run, tmp_path, files, options, message):
    with pytest.raises(StriateError, match=message):
        run(files, **options)
    assert not (tmp_path / "out").exists()


def test_a_protocol_cut_anywhere_before_its_last_colour_is_refused(run):
    for length in range(PRT.rindex("Color:") + len("Color:")):
        with pytest.raises(StriateError, match=r"a\.prt"):
            run({"a.prt": PRT[:length]}, tr_s=2)


def test_events_are_never_overwritten(run):
    first = run({"a.txt": "1 2 1"})
    assert (first.written, run({"a.txt": "1.0\t2\t1\r\n"}).written) == (True, False)
    with pytest.raises(StriateError, match="never overwritten"):
        run({"a.txt": "3 2 1"})
    assert first.path.read_text() == "onset\tduration\ttrial_type\n1.0\t2.0\ta\n"
    assert list(first.path.parent.iterdir()) == [first.path]
