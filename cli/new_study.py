"""A new study: a BIDS dataset with commented settings, an emulated rig and sample stimuli."""

import shutil
import tempfile
from pathlib import Path

from striate.cli.prepare import make_derived_images
from striate.protocols.errors import StriateError
from striate.protocols.files import write_json
from striate.protocols.protocol import BUILTIN
from striate.protocols.rig import Rig
from striate.protocols.settings import commented_toml
from striate.protocols.study import Study, StudySettings
from striate.synthesis.samples import write_samples

_README = """\
This is a striate study, laid out as a BIDS dataset. Replace this text with a description of yours.

code/          study.toml, rig.toml and protocols/: the settings that you edit
stimuli/       the images that protocols show
sourcedata/    journals and eye-tracker files; these hold dates and computer names, so do not share them
sub-*/         events and gaze, written after each run; add each run's BOLD image beside them
derivatives/   region masks that you supply, and results
"""


def init_study(folder: Path | str) -> Study:
    """Make a study in `folder`, which must be new or hold only hidden files, such as `.git`."""
    root = Path(folder)
    if root.exists() and any(not path.name.startswith(".") for path in root.iterdir()):
        raise StriateError(f"{root} is not empty. Choose a new folder.")
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=root) as beside:
        draft = Study(beside)
        draft.protocols.mkdir(parents=True)
        for path in BUILTIN.glob("*.toml"):
            shutil.copyfile(path, draft.protocols / path.name)
        draft.settings_file.write_text(commented_toml(StudySettings()), "utf-8")
        draft.rig_file.write_text(commented_toml(Rig()), "utf-8")
        shutil.copytree(BUILTIN / "stimuli", draft.stimuli, copy_function=shutil.copyfile)
        write_samples(draft.stimuli)
        make_derived_images(draft, draft.protocol("occlusion-normalized"))
        (draft.root / "README").write_text(_README, "utf-8")
        description = {"Name": root.resolve().name, "BIDSVersion": "1.11.0", "DatasetType": "raw"}
        write_json(draft.root / "dataset_description.json", description)
        for path in list(draft.root.iterdir()):
            path.rename(root / path.name)
    return Study(root)
