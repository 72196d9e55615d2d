"""Functions that stand in for scripts."""

import pytest
import statemark as sm
from kit import END, action, gate, script, workflow


def test_a_raising_irreversible_stand_in_stops_for_a_person_at_once(project):
    def pay(values):
        raise ConnectionError

    steps = (
        action("Work", "check"),
        gate("Check", "pay", "1 < 2", allow=["constant-rule"]),
        script("Pay", "true", irreversible=True),
    )
    project.add("w", workflow(*steps, END))
    machine = project.module("w").MACHINE(scripts={"pay": pay})
    with sm.Store(project.root / ".statemark") as store:
        for run in (machine.start(), machine.start(store=store)):
            with pytest.raises(ConnectionError):
                run.next("check")
            assert run.stop["reason"] == "outcome-unknown"
    assert project.json("status", "r1")["status"] == "needs_person"
