"""Have a released commit make its folder under releases/. Usage: make.py COMMIT"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent


def main(commit):
    with TemporaryDirectory() as source:
        archive = subprocess.check_output(["git", "archive", commit], cwd=REPOSITORY)
        subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
        parts = ("cli", "compiler", "runtime", "tests", "")
        path = os.pathsep.join(f"{source}/{part}" for part in parts)
        release = HERE / "releases" / commit
        release.mkdir(parents=True)  # what a release made is never made again
        subprocess.run(
            [sys.executable, HERE / "record.py", release],
            env=os.environ | {"PYTHONPATH": path, "PYTHONDONTWRITEBYTECODE": "1"},
            check=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
