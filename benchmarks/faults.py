"""Kills, failed writes and races against real commands. See docs/design/figures.md."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from .faults_forks import Forks
from .faults_loop import Loop
from .faults_trial import HARMS, Trial
from .faults_unattended import Unattended
from .faults_undo import Undo
from .faults_waits import Waits

SCENARIOS: dict[str, type[Trial]] = {
    "loop": Loop,
    "forks": Forks,
    "waits": Waits,
    "undo": Undo,
    "unattended": Unattended,
}


def measure(trial: Trial, kills: int, writes: int, races: int) -> Counter[str]:
    trial.kills(kills)
    for _ in range(writes):
        trial.failed_write()
    for _ in range(races):
        trial.race()
    trial.end_run()
    return trial.counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"seed": 1, "kills": 200, "writes": 30, "races": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    options = parser.parse_args()
    harms = 0
    for scenario in options.only:
        with tempfile.TemporaryDirectory() as folder:
            trial = SCENARIOS[scenario](Path(folder), options.seed)
            counts = measure(trial, options.kills, options.writes, options.races)
        print(f"{scenario}:")
        for name in (*HARMS, *sorted(counts.keys() - set(HARMS))):
            print(f"{counts[name]:6}  {name}", flush=True)
        harms += sum(counts[harm] for harm in HARMS)
    return int(harms > 0)


if __name__ == "__main__":
    sys.exit(main())
