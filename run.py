#!/usr/bin/env python3
"""Run Resolvent from a checkout, setting up .venv first if need be. Needs only Python 3.11 or later.

    python3 run.py derive two-layer     any arguments of the resolvent command
    python3 run.py test                 the quick tests, or with -m "" all; further arguments go to pytest

RESOLVENT_VENV names another folder for the environment.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = Path(os.environ.get("RESOLVENT_VENV") or ROOT / ".venv").resolve()
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


def set_up_step(command: "list[str]", advice: str) -> None:
    # To stderr, so that stdout holds the command's answer and nothing else.
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
        sys.exit(f"Set-up failed at: {' '.join(command)}\n{advice}")


def set_up(with_tests: bool) -> None:
    """Install the project, unless this pyproject.toml has been installed from this folder already."""
    state = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + os.fsencode(ROOT)).hexdigest()
    stamp = VENV / "resolvent-installed"
    installed = stamp.read_text().split() if stamp.exists() and PYTHON.exists() else []
    if state in installed and ("test" in installed or not with_tests):
        return
    print(f"Setting up {VENV} ...", file=sys.stderr, flush=True)
    if not installed:
        advice = "On Debian or Ubuntu, install the package python3-venv."
        set_up_step([sys.executable, "-m", "venv", str(VENV)], advice)
    project = f"{ROOT}[test]" if with_tests else str(ROOT)
    install = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable"]
    set_up_step([*install, project], f"Check that pip can reach a package index, or delete {VENV} and retry.")
    stamp.write_text(f"{state} test" if with_tests else state)


def main(arguments: "list[str]") -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Resolvent needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    testing = arguments[:1] == ["test"]
    set_up(with_tests=testing)
    if testing:
        command = [str(PYTHON), "-m", "pytest", "-n", "auto", *arguments[1:]]
        os.environ.update(ONE_THREAD, PATH=f"{PYTHON.parent}{os.pathsep}{os.environ.get('PATH', '')}")
        os.chdir(ROOT)
    else:
        command = [str(PYTHON.with_name("resolvent")), *arguments]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    # Replacing this process lets Ctrl-C and the exit status pass straight through.
    os.execv(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
