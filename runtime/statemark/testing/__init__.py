"""Testing your own workflows, on the real engine, with no agent and no side effects.

    from generated.polish import Polish
    from statemark.testing import paths, replay, simulate

    def test_a_repair_starts_over():
        trial = simulate(
            Polish,
            scripts={"format": 0, "lint": [1, 0], "types": 0, "tests": 0},
            answers={"fix_lint": "format"},
        )
        trial.assert_path("format", "lint", "fix_lint", "format", ..., "polished")

    @pytest.mark.parametrize("path", paths(Polish), ids=str)
    def test_every_transition(path):
        replay(Polish, path)

`uncovered` and `assert_covered` tell which transitions and gate rules a set of trials has missed.
"""

from .fakes import LATE
from .generated_paths import Path, paths, replay
from .simulation import (
    Answer,
    GateRule,
    Trial,
    answer,
    assert_covered,
    simulate,
    uncovered,
)
from .transitions import Transition, transitions

__all__ = [
    "LATE",
    "Answer",
    "GateRule",
    "Path",
    "Transition",
    "Trial",
    "answer",
    "assert_covered",
    "paths",
    "replay",
    "simulate",
    "transitions",
    "uncovered",
]
