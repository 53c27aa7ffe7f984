"""Set striate up in .venv and run one job. Needs only the standard library.

python bootstrap.py demo [--out DIR]    rehearse and analyse a small study
python bootstrap.py test [PYTEST ARGS]  the tests; with no arguments, the linters too
python bootstrap.py lint                ruff, mypy and import-linter
python bootstrap.py install             everything that a scanner console needs
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHONS = ((ROOT / ".python-version").read_text().strip(), "3.12")
# PsychoPy declares a ceiling of Python 3.12, so pip refuses it later on. The tests run this release there.
PSYCHOPY = re.findall(r"psychopy-lib==[\d.]+", (ROOT / "pyproject.toml").read_text("utf-8"))[0]
EXTRAS = {"demo": "console", "install": "console,eyelink", "test": "all,dev", "lint": "all,dev"}
PACKAGES = ("analysis", "cli", "localizers", "presentation", "protocols", "synthesis")
# What PsychoPy, Psychtoolbox and pylink load on Linux, and the Debian or Ubuntu packages that hold it.
LIBRARIES = {
    "GL": "libgl1 libgl1-mesa-dri",
    "GLU": "libglu1-mesa",
    "fontconfig": "fontconfig",
    "Xi": "libxi6",
    "jack": "libjack-jackd2-0",
    "asound": "libasound2-plugins",
    "usb-1.0": "libusb-1.0-0",
}


def call(*command, **environment):
    if status := subprocess.call([str(part) for part in command], env=os.environ | environment):
        sys.exit(status)


def install_system_packages(needs_xvfb):
    missing = [
        name for library, names in LIBRARIES.items() if not find_library(library) for name in names.split()
    ]
    if needs_xvfb and not shutil.which("Xvfb"):
        missing += ["xvfb", "libgl1-mesa-dri"]
    if not missing:
        return
    command = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *sorted(set(missing))]
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        sys.exit(
            f"Install these system packages (Debian's names), then try again:\n  sudo {' '.join(command)}"
        )
    call("apt-get", "update", "-qq")
    call(*command, DEBIAN_FRONTEND="noninteractive")


def find_python():
    if "{}.{}".format(*sys.version_info) in PYTHONS:
        return [sys.executable]
    for version in PYTHONS:
        for command in ([f"python{version}"], ["py", f"-{version}"]):
            if (
                shutil.which(command[0])
                and not subprocess.run([*command, "-V"], capture_output=True).returncode
            ):
                return command
    sys.exit(f"striate needs Python {PYTHONS[0]}, the newest that pylink is built for. Install it.")


def install(extras):
    """Install striate with `extras`, unless that was done since pyproject.toml last changed."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + f"{ROOT}{extras}".encode())
    if (stamp := VENV / f"installed-{digest.hexdigest()[:16]}").exists():
        return
    print(f"Installing striate[{extras}] in {VENV}; the first time takes a few minutes.", flush=True)
    if not shutil.which("pip", path=BIN):
        call(*find_python(), "-m", "venv", VENV)
    pip = (BIN / "python", "-m", "pip", "install", "-q", "--disable-pip-version-check")
    call(*pip, "--no-warn-conflicts", "-e", f"{ROOT}[{extras}]")
    call(*pip, "--no-deps", "--ignore-requires-python", PSYCHOPY)
    stamp.touch()


def lint():
    call(BIN / "ruff", "check")
    call(BIN / "ruff", "format", "--check")
    # mypy cannot follow the mapping of folders to striate.*, so it is shown the root under that name.
    link = ROOT / ".typecheck" / "striate"
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(ROOT, target_is_directory=True)
    try:
        call(BIN / "mypy", *(f"--package=striate.{name}" for name in PACKAGES), MYPYPATH=str(link.parent))
    finally:
        link.unlink()
    call(BIN / "lint-imports")


def main(job="", *arguments):
    if job not in EXTRAS:
        sys.exit(__doc__)
    if sys.platform == "linux" and job != "lint":
        install_system_packages(needs_xvfb=job == "test" or not os.environ.get("DISPLAY"))
    install(EXTRAS[job])
    if job == "demo":
        call(BIN / "striate", "demo", *arguments)
    elif job == "install":
        print(f"Installed. The command is {BIN / 'striate'}")
    else:
        os.chdir(ROOT)
        if job == "lint" or not arguments:
            lint()
        if job == "test":
            # Two files at a time, each on one core.
            threads = {} if arguments else {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
            call(BIN / "python", "-m", "pytest", *(arguments or ("-n2", "--dist=loadfile")), **threads)


if __name__ == "__main__":
    main(*sys.argv[1:])
