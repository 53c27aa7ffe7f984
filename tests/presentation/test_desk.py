"""What the console makes of attempts, with headless runs and no terminal."""

import time

from striate.presentation.console import view
from striate.presentation.console.desk import Desk
from striate.presentation.console.visit import Visit
from striate.protocols.runlog import read_runlog
from support.rehearsal import abort, rehearse
from support.studies import make_study


def opened(study, *runs):
    return Desk(Visit.open(study, "01", None, runs, True), "01", None, ["--emulate", "--headless"])


def shown(desk):
    return "\n".join(text for _, text in view.body(desk))


def test_attempts_made_elsewhere_are_seen_and_a_fragment_never_displaces_a_whole_run(tmp_path):
    study = make_study(tmp_path)
    (desk := opened(study, "short:2")).start()
    desk.running.process.kill()
    while desk.running:
        time.sleep(0.05)
        desk.refresh()
    assert desk.items[0].standing == "repeat?"

    rehearse(study, run=1, at={3.0: abort})
    whole = rehearse(study, run=1).result
    assert "KEEP short, run 1, attempt 2" in shown(opened(study))

    rehearse(study, run=1, at={3.0: abort})
    desk = opened(study)
    assert "Attempt 2 still counts" in shown(desk)
    desk.select(-1)
    desk.keep()
    assert (desk.items[0].standing, read_runlog(whole.events.with_suffix(".json")).attempt) == ("kept", 2)


def test_a_visit_that_has_not_begun_follows_the_study_file(tmp_path):
    study = make_study(tmp_path)
    for n_runs in (2, 3):
        study.settings_file.write_text(f'visit = ["short:{n_runs}"]')
        assert len(opened(study.open(study.root)).items) == n_runs
