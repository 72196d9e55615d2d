"""The engine's scenarios give the same results in memory, on SQLite and on Temporal."""

import re
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from kit import (
    END,
    FAIL,
    Scratch,
    action,
    branch,
    eventually,
    fork,
    gate,
    script,
    section,
    undo,
    var,
    verify,
    workflow,
)
from statemark import Refused, Store
from statemark.engine import commands
from statemark.project.root import project_at
from statemark_temporal import Address, Cluster
from statemark_temporal.client import project_host


class Scenario(NamedTuple):
    text: str
    moves: list[tuple[str, str, dict]]
    ends: tuple[str, str]
    inputs: dict | None = None


def answer(target, **values):
    return "next", target, values


def person(choice, **values):
    return "resolve", choice, {"by": "tester", **values}


def at(label, move):
    """The move, made with the ticket of this branch."""
    method, choice, values = move
    return f"{label}.{method}", choice, values


def call(heading, following="end", **keys):
    return section(heading, "call", goto_on_success=following, **keys)


def undoable(name, following, back="true", **keys):
    text = undo(f"{back}; echo undo {name} >> effects")
    return script(name, f"echo {name} >> effects", following, text=text, **keys)


WAIT = ("resume", None, {"wait": True})
ASK = action("Ask", "check", outputs={"n": "int"})
RULES = ({"require": "n > 0", "layer": "validation"}, "n < 10")
ACT = script("Act", f"echo {var('n')} >> effects", "again", irreversible=True)
CALLEES = {
    "sum": workflow(
        section(
            "Test",
            "branch",
            when=[{"if": "n == 0", "goto": "bottom"}],
            otherwise="rest",
        ),
        action("Bottom", "zero"),
        section("Zero", "finish", with_={"total": 0}),
        call("Rest", workflow="sum", with_={"n": "n - 1"}, save={"below": "total"}),
        section("End", "finish", with_={"total": "below + n"}),
        inputs={"n": "int"},
        outputs={"total": "int"},
    ),
    "odd": workflow(
        script("Test", f"exit $(( 1 - {var('n')} % 2 ))", failed="fail"),
        END,
        FAIL,
        inputs={"n": "int"},
        tags=["small"],
    ),
    "checked": workflow(
        ASK,
        gate("Check", "act", *RULES),
        script("Act", f"echo {var('n')} >> effects", irreversible=True),
        END,
        inputs={"item": "int"},
        outputs={"n": "int"},
    ),
    "pair": workflow(
        fork(branch("Left", outputs={"n": "int"}), branch("Right")),
        END,
        FAIL,
        inputs={"item": "int"},
        outputs={"n": "int"},
    ),
    "napping": workflow(section("Nap", "wait", duration=1, next="end"), END),
    "booking": workflow(undoable("book", "end"), END),
}
SCENARIOS = {
    "answers": Scenario(
        workflow(
            action("Ask", "say", outputs={"n": "int", "file": "path"}),
            section("Say", "output", var("file"), next="end"),
            END,
        ),
        [
            answer("nowhere"),
            answer("say", n="x", file="."),
            answer("say", n=1, file="nope"),
            answer("say", n=1, file="@/workflows"),
            answer("say"),
        ],
        ("finished", "end"),
    ),
    "scripts": Scenario(
        workflow(
            script(
                "Flaky",
                "echo x >> tries; test $(wc -l < tries) = 2 || exit 75; echo n=4 > $STATEMARK_OUTPUT",
                "slow",
                retries=1,
                retry_delay=0.1,
                outputs={"n": "int"},
            ),
            script(
                "Slow",
                f"echo {var('n')}; sleep 30",
                goto_on_code={"124": "show"},
                timeout=0.5,
                save_stdout_to="said",
            ),
            action("Show", "fail", text=var("said")),
            END,
            FAIL,
        ),
        [answer("fail")],
        ("failed", "fail"),
    ),
    "calls": Scenario(
        workflow(
            call(
                "Add", "each", workflow="sum", with_={"n": "n"}, save={"total": "total"}
            ),
            call(
                "Each",
                workflow="odd",
                for_each={"n": "[1, 2, total]"},
                save_failed_to="even",
            ),
            END,
            inputs={"n": "int"},
            outputs={"total": "int", "even": {"type": "list", "items": "int"}},
        ),
        [answer("zero")],
        ("finished", "end"),
        {"n": 30},
    ),
    "chosen": Scenario(
        workflow(
            action(
                "Pick",
                "go",
                text='{{ workflows("small") }}',
                outputs={"w": {"type": "workflow", "tag": "small"}},
            ),
            call("Go", workflow_from="w", with_={"n": 1}),
            END,
        ),
        [answer("go", w="sum"), answer("go", w="odd")],
        ("finished", "end"),
    ),
    "gates": Scenario(
        workflow(
            ASK,
            gate("Check", "act", *RULES, retries=1),
            ACT,
            action("Again", "check", "end"),
            END,
        ),
        [
            answer("check", n=0),
            answer("check", n=-1),
            person("retry", note="Count."),
            answer("check", n=50),
            answer("override"),
            person("correct", n=5),
            answer("check"),
            person("retry"),
            answer("end"),
        ],
        ("finished", "end"),
    ),
    "verified": Scenario(
        workflow(
            action(
                "Ask",
                "keep",
                text="Look in `{{ run_dir() }}`.\n\n"
                + verify(
                    f'echo {var("n")} >> "$STATEMARK_RUN_DIR/n"; test {var("n")} = 1'
                ),
                outputs={"n": "int"},
                retries=1,
            ),
            script("Keep", "cp {{ run_dir() }}/n effects", failed="fail"),
            END,
            FAIL,
            brief=True,
        ),
        [
            answer("keep", n=2),
            answer("keep", n=3),
            person("retry"),
            answer("keep", n=1),
        ],
        ("finished", "end"),
    ),
    "unknown outcome": Scenario(
        workflow(
            action("Approve", "act", kind="ask_human"),
            script("Act", "echo x >> effects; kill -9 $$", irreversible=True),
            END,
        ),
        [answer("act"), person("act"), person("done")],
        ("finished", "end"),
    ),
    "limits": Scenario(
        workflow(
            action("Ask", "ask", "divide", max_visits=1, outputs={"n": "int"}),
            section("Divide", "set", with_={"q": "6 // n"}, next="end"),
            END,
        ),
        [answer("ask", n=1), person("retry"), answer("divide", n=0), person("fail")],
        ("failed", "divide"),
    ),
    "records": Scenario(
        workflow(
            action("Ask", "end", outputs={"id": {"type": "ref", "fetch": "cat"}}), END
        ),
        [
            answer("end", id="missing"),
            ("park", None, {}),
            answer("end", id="workflows/odd.md"),
            ("resume", None, {}),
            ("abort", None, {}),
        ],
        ("aborted", "ask"),
    ),
    "branches": Scenario(
        workflow(
            fork(
                branch("A", text="Count.", outputs={"n": "int"}),
                branch("B", text=verify(f"test {var('m')} = 2"), outputs={"m": "int"}),
                branch("C"),
                branch("Skipped", if_="False"),
                text="Look closely.",
                ok="check",
            ),
            gate("Check", "act", *RULES),
            ACT,
            action("Again", "end"),
            END,
            FAIL,
        ),
        [
            at("b", answer("done", m="x")),
            at("b", answer("done", m=1)),
            at("c", answer("done")),
            ("park", None, {}),
            at("a", answer("done", n=0)),
            ("resume", None, {}),
            at("a", answer("done", n=0)),
            at("b", answer("done", m=2)),
            at("a", answer("done", n=3)),
            answer("end"),
        ],
        ("finished", "end"),
    ),
    "a failure that is tolerated": Scenario(
        workflow(
            fork(branch("A"), branch("B"), need=1, save_failed_to="lost"), END, FAIL
        ),
        [at("b", answer("fail")), at("a", answer("done"))],
        ("finished", "end"),
    ),
    "script branches": Scenario(
        workflow(
            fork(
                branch("A", "run_script", code="echo a", save_stdout_to="said"),
                branch("B", "run_script", code="echo broken >&2; exit 3"),
                branch("C", "run_script", code="echo c >> effects"),
                limit=1,
                failed="show",
            ),
            action("Show", "fail"),
            END,
            FAIL,
        ),
        [answer("fail")],
        ("failed", "fail"),
    ),
    "items": Scenario(
        workflow(
            call(
                "Each",
                workflow="checked",
                for_each={"item": "[7, 8, 9]"},
                parallel=2,
                save={"all": "n"},
            ),
            END,
            outputs={"all": {"type": "list", "items": "int"}},
        ),
        [
            at(1, answer("check", n=50)),
            at(0, answer("check", n=1)),
            at(1, person("correct", n=5)),
            at(2, answer("check", n=2)),
        ],
        ("finished", "end"),
    ),
    "nested forks": Scenario(
        workflow(
            call("Each", workflow="pair", for_each={"item": "[7, 8]"}, parallel=2), END
        ),
        [
            at("right", answer("done")),
            at("left", answer("done", n=1)),
            at("right", answer("done")),
            ("abort", None, {}),
        ],
        ("aborted", "each"),
    ),
    "a sleep in a call": Scenario(
        workflow(call("Call", "ask", workflow="napping"), action("Ask", "end"), END),
        [WAIT, answer("end")],
        ("finished", "end"),
    ),
    "a sleep in a branch": Scenario(
        workflow(
            fork(branch("A", "call", workflow="napping"), branch("B", if_="False")),
            END,
            FAIL,
        ),
        [WAIT],
        ("finished", "end"),
    ),
    "polling until the deadline": Scenario(
        workflow(
            section(
                "Poll",
                "wait",
                code="echo x >> tries; echo pending; exit 8",
                every=5,
                deadline=2,
                goto_on_deadline="fail",
                next="end",
            ),
            END,
            FAIL,
        ),
        [WAIT],
        ("failed", "fail"),
    ),
    "a late answer": Scenario(
        workflow(
            action("Ask", "end", deadline=1, goto_on_deadline="again"),
            action("Again", "end", deadline="1h"),
            END,
        ),
        [("late", "end", {}), answer("end")],
        ("finished", "end"),
    ),
    "an undo that fails": Scenario(
        workflow(
            call("Call", "pay", workflow="booking"),
            undoable("pay", "ask", back="echo x >> tries; test $(wc -l < tries) = 2"),
            action("Ask", "end", "fail"),
            END,
            FAIL,
        ),
        [answer("fail"), ("resume", None, {}), person("retry")],
        ("failed", "fail"),
    ),
    "a failed fork is undone": Scenario(
        workflow(
            fork(branch("A", "call", workflow="booking"), branch("B"), limit=1),
            END,
            FAIL,
        ),
        [at("b", answer("fail"))],
        ("failed", "fail"),
    ),
    **{
        f"an abort with {name}": Scenario(
            workflow(
                action("Approve", "pay", "end", kind="ask_human"),
                undoable("pay", "ask", irreversible=True),
                action("Ask", "end"),
                END,
            ),
            [person("pay"), ("abort", None, {}), ("abort", None, how)],
            ("aborted", "ask"),
        )
        for name, how in {"a person": {"by": "Kim"}, "no undo": {"undo": False}}.items()
    },
}


def play(run, scenario, project):
    """All that can be seen of a run, but for its id and the commands that hold it."""

    def standing():
        document = run.to_json()
        folders = re.findall(r"`(/.*)`", run.text)
        assert all(Path(each).is_dir() for each in folders)
        kept = {
            key: document[key]
            for key in (
                "workflow",
                "stack",
                "status",
                "step",
                "brief",
                "messages",
                "outputs",
                "stop",
            )
        }
        return kept | {
            "open": [(each.branch, each.step, each.status) for each in run.open],
            "choices": run.choices,
            "values": run.values,
            "text": re.sub(r"`(statemark|run\.|/).*`", "", run.text),
        }

    def answer_late(choice):
        """Who takes the route differs, so the run is looked at only after `resume`."""
        wake_at, ticket = run.to_json()["wake_at"], run.runner.context.cursor.ticket
        eventually(lambda: time.time() > wake_at)
        with pytest.raises(Refused) as refused:
            run.runner.submit(commands.Answer(ticket, choice, {}))
        run.resume()
        return refused.value.code

    seen = [standing()]
    for method, choice, values in scenario.moves:
        label, _, method = method.rpartition(".")
        tickets = [each.ticket for each in run.open if str(each.branch) == label]
        place = run.at(tickets[0]) if label else run
        try:
            if method == "late":
                seen.append(answer_late(choice))
            else:
                getattr(place, method)(*filter(None, [choice]), **values)
        except Refused as refusal:
            seen.append(refusal.code)
        seen.append(standing())
    assert (run.status, run.step) == scenario.ends
    log = [
        {key: value for key, value in event.items() if key not in ("at", "until")}
        for event in run.log()
        if event["event"] != "refused"
    ]
    return seen, log, project.read("effects"), project.read("tries")


@pytest.mark.parametrize("name", SCENARIOS)
def test_same_results_on_each_back_end(project, deploy, tmp_path, monkeypatch, name):
    scenario = SCENARIOS[name]
    inputs = scenario.inputs or {}
    in_memory, stored = Scratch(tmp_path / "memory"), Scratch(tmp_path / "stored")
    for each in (in_memory, stored, project):
        for workflow_name, text in (CALLEES | {"w": scenario.text}).items():
            each.add(workflow_name, text)

    expected = play(
        in_memory.module("w").MACHINE().start(**inputs), scenario, in_memory
    )
    with Store(stored.root / "state") as store:
        assert (
            play(
                stored.module("w").MACHINE().start(store=store, **inputs),
                scenario,
                stored,
            )
            == expected
        )

    deploy()
    monkeypatch.chdir(project.root)
    settings = project_at(project.root)
    with Cluster(
        Address(settings.temporal_address, task_queue=settings.temporal_task_queue),
        project_host(),
    ) as cluster:
        assert play(cluster.start("w", inputs), scenario, project) == expected
