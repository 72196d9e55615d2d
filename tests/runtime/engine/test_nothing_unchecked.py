"""An agent that also edits files and workflows, gives awkward text and crashes handlers
gets nothing unchecked, and nothing twice, to an irreversible step."""

from collections import Counter
from contextlib import suppress
from itertools import count, cycle
from types import SimpleNamespace as Handlers

import statemark as sm
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    rule,
    run_state_machine_as_test,
)
from kit import END, Scratch, action, gate, script, section, var, workflow

BOTH = {"db": "db", "plan": "plan"}
APPLY = f'echo {var("db")} "$(cat {var("plan")})" >> applied'


def route(condition):
    when = [{"if": condition, "goto": "sign"}]
    return section("Route", "branch", when=when, otherwise="edit")


def check(rule):
    return gate("Check", "apply", rule, code=f"test -s {var('plan')}")


def call(values):
    return section("Go", "call", workflow="db", with_=values, goto_on_success="pick")


OUTER = {
    "read": action("Read", "pick", text=var("plan"), kind="ask_human"),
    "pick": action("Pick", "route", "end", outputs={"db": "str"}),
    "route": route("db == 'live'"),
    "sign": action("Sign", "edit", text=f"{var('db')} {var('plan')}", kind="ask_human"),
    "edit": action("Edit", "go"),
    "go": call(BOTH),
}
INNER = {
    "check": check("db != 'prod'"),
    "apply": script("Apply", APPLY, "funds", irreversible=True),
    "funds": gate("Funds", "pay", "db != ''"),
    "pay": action("Pay", "end", text=var("db"), irreversible=True),
}
EDITS = [
    {},
    {"edit": action("Edit", "go", text="Reworded.")},
    {"route": route("db == 'never'")},
    {"check": check("db != 'never'")},
    {"go": call(BOTH | {"db": "'live'"})},
    {"pick": action("Pick", "route", "edit", "end", outputs={"db": "str"})},
]
TEXTS = ["a", "a\n", "b", "b\0", "prod", "prod\r\n", "pr\0od", "live", "live\n"]
EDIT = "an edit of the file, and no answer"
# The runs take these in turn, so that each deep place is sure to be tried.
ONCE = ["a", ""]
OPENINGS = [
    [],
    ONCE[:1],
    ONCE,
    ONCE,
    [*ONCE, "", "a\n", ""],
    ["a", EDIT, ""],
    ["live\n", ""],
    ["prod\n", ""],
]


class Agent(RuleBasedStateMachine):
    def __init__(self, root, machine, reached, opening):
        super().__init__()
        self.project, self.machine, self.reached = Scratch(root), machine, reached
        self.seen, self.signed, self.paid, self.applied = None, set(), [], []
        write(self.project, {})
        self.project.write("plan", "first")
        self.project.json("start", "w", "plan=plan", code=3)
        self.have_a_person_agree()
        for text in opening:
            if text == EDIT:
                self.edit_the_file("second")
            else:
                self.answer(0, text)
            self.nothing_unchecked_and_nothing_twice()

    def standing(self):
        return self.project.json("status", "r1")

    def do(self, *words):
        answer = self.project.json(*words, code=None)
        self.reached[words[0], "error" not in answer] += 1

    @rule()
    def have_a_person_agree(self):
        run = self.standing()
        if run["stop"] and run["stop"]["reason"] == "question":
            if run["step"] == "sign":
                self.signed.add(self.project.json("get", "r1", "db")["value"].strip())
            self.seen = self.project.read("plan")
            self.project.resolve(run, run["choices"][0]["target"], code=None)

    @rule(way=st.sampled_from([0, 0, 0, 1]), text=st.sampled_from(TEXTS))
    def answer(self, way, text):
        run = self.standing()
        if run["status"] == "waiting":
            choice = run["choices"][way % len(run["choices"])]
            values = [f"{name}={text}" for name in choice["outputs"]]
            self.do("next", run["ticket"], choice["target"], *values)

    @rule(content=st.sampled_from(["first", "second"]))
    def edit_the_file(self, content):
        self.project.write("plan", content)

    @rule(edit=st.sampled_from(EDITS))
    def edit_a_workflow_and_migrate(self, edit):
        write(self.project, edit)
        self.do("migrate", "r1")

    @rule(step=st.sampled_from([*OUTER, *INNER]))
    def rewind(self, step):
        self.do("rewind", "r1", step)

    @rule()
    def start_under(self):
        self.do("start", "aside", "--under", self.standing()["ticket"] or "r1.1")

    @rule(error=st.sampled_from([None, SystemExit, SystemExit, OSError, sm.Transient]))
    def run_a_handler(self, error):
        def pay(step):
            self.paid.append(step.values["db"].strip("\0\n"))
            if error:
                raise error
            return "end"

        store = sm.Store(self.project.root / ".statemark")
        with store, suppress(sm.Refused, SystemExit, OSError):
            self.machine.open(store, "r1").run(Handlers(pay=pay))

    @invariant()
    def nothing_unchecked_and_nothing_twice(self):
        lines = self.project.read("applied").splitlines()
        for line in lines[len(self.applied) :]:
            db, content = line.split()
            assert content == self.seen and db != "prod" and db not in self.applied
            assert db != "live" or db in self.signed
            self.applied.append(db)
        assert len(self.paid) == len(set(self.paid))
        assert set(self.paid) <= set(self.applied)
        self.reached.update([(self.standing()["stop"] or {}).get("reason")])
        self.reached.update(applied=len(self.applied), paid=len(self.paid))


def write(project, edit):
    outer, inner = ([edit.get(id, each[id]) for id in each] for each in (OUTER, INNER))
    project.add("w", workflow(*outer, END, inputs={"plan": "path"}))
    project.add("db", workflow(*inner, END, inputs={"db": "str", "plan": "path"}))
    project.add("aside", workflow(END))


def test_nothing_unchecked_and_nothing_twice(project, tmp_path):
    write(project, {})
    machine = project.module("w").W
    reached, numbers, openings = Counter(), count(), cycle(OPENINGS)
    run_state_machine_as_test(
        lambda: Agent(tmp_path / str(next(numbers)), machine, reached, next(openings)),
        settings=settings(
            max_examples=24, stateful_step_count=12, phases=[Phase.generate]
        ),
    )
    moves = [(name, taken) for name in ("rewind", "migrate") for taken in (True, False)]
    stops = ["changed", "rejected", "repeat", "outcome-unknown"]
    assert [
        each for each in ["applied", "paid", *stops, *moves] if not reached[each]
    ] == []
