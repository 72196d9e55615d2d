"""Kills, failed writes and races against real commands. See docs/design/figures.md."""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from . import faults_workers
from .faults_forks import Forks
from .faults_loop import Loop
from .faults_trial import HARMS, Trial
from .faults_unattended import Unattended
from .faults_undo import Undo
from .faults_waits import Waits
from .faults_worktrees import Worktrees

SCENARIOS: dict[str, type[Trial]] = {
    "loop": Loop,
    "forks": Forks,
    "waits": Waits,
    "undo": Undo,
    "unattended": Unattended,
    "worktrees": Worktrees,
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
    names = [*SCENARIOS, "workers"]
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    harms = 0
    for scenario in options.only:
        with tempfile.TemporaryDirectory() as folder:
            if (
                scenario == "workers"
            ):  # these are no commands, and its races come with its kills
                workers = faults_workers.Workers(Path(folder), options.seed)
                counts, harmful = workers.measure(options.kills), [
                    *faults_workers.HARMS
                ]
            else:
                trial, harmful = SCENARIOS[scenario](Path(folder), options.seed), [
                    *HARMS
                ]
                counts = measure(trial, options.kills, options.writes, options.races)
        print(f"{scenario}:")
        for name in (*harmful, *sorted(counts.keys() - set(harmful))):
            print(f"{counts[name]:6}  {name}", flush=True)
        harms += sum(counts[harm] for harm in harmful)
    return int(harms > 0)


if __name__ == "__main__":
    sys.exit(main())
