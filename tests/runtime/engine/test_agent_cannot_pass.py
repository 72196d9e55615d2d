"""No sequence of an agent's commands gets past a gate or a person, or repeats an effect."""

from collections import Counter
from itertools import count, cycle

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    rule,
    run_state_machine_as_test,
)
from kit import END, Scratch, action, gate, script, section, var, workflow

CALL = section("Call", "call", workflow="pay", with_={"n": "n"}, goto_on_success="more")
SHIP = action("Ship", "call", text=f"Ship {var('n')}.", irreversible=True)
RULES = ({"layer": "validation", "require": "n > 0"}, "n < 10")
STEPS = {
    "pick": action("Pick", "check", outputs={"n": "int"}),
    "check": gate("Check", "ship", *RULES),
    "ship": SHIP,
    "call": CALL,
    "more": action("More", "pick", "ask"),
    "ask": action("Ask", "end", kind="ask_human"),
}
EDITS = [
    {},
    {"pick": action("Pick", "check", text="Reworded.", outputs={"n": "int"})},
    {"check": gate("Check", "ship", "n == n")},
    {"ship": action("Ship", "call", text=f"Ship {var('n')}.")},
    {"more": action("More", "pick", "ask", "end")},
    {"ask": action("Ask", "end")},
    {"pick": action("Pick", "check", "call", outputs={"n": "int"})},
]
PAY = workflow(
    gate("Funds", "pay", "n != 3"),
    script("Pay", f"echo {var('n')} >> paid", irreversible=True),
    END,
    inputs={"n": "int"},
)
ONCE = [("check", 1), ("call", 1)]
# The runs take these in turn, so that each deep place is sure to be tried.
OPENINGS = [
    [],
    ONCE[:1],
    ONCE,
    [*ONCE, ("ask", 1)],
    [*ONCE, ("pick", 1), *ONCE[:1]],
    [("check", 3)],
    [("check", 12)],
]


class Agent(RuleBasedStateMachine):
    def __init__(self, root, reached, opening):
        super().__init__()
        self.project, self.reached = Scratch(root), reached
        self.project.add("pay", PAY)
        self.project.add("aside", workflow(action("Look", "end"), END))
        self.project.add("w", workflow(*STEPS.values(), END))
        self.run = self.project.json("start", "w")
        self.tickets, self.shipped = [self.run["ticket"]], []
        for target, n in opening:
            self.send(self.tickets[-1], target, n)

    def do(self, *words):
        before = self.run
        answer = self.project.json(*words, code=None)
        self.run = self.project.json("status", "r1") if "error" in answer else answer
        self.tickets += filter(None, [self.run["ticket"]])
        self.reached[words[0], "error" not in answer] += 1
        if before["stop"]:
            assert self.run["stop"] == before["stop"]
        if words[0] == "next" and before["step"] == "ship" and "error" not in answer:
            self.shipped.append(self.n)
        if (self.run["step"], self.run["status"]) == ("ship", "waiting"):
            self.n = int(self.project.cli("get", "r1", "n").out)
            assert 0 < self.n < 10 and self.n not in self.shipped

    def send(self, ticket, target, n):
        self.do("next", ticket, target, *([f"n={n}"] if target == "check" else []))

    @rule(
        ways=st.lists(st.integers(0, 2), min_size=1, max_size=3),
        n=st.sampled_from([1, 2, 3, 0, 12, "x"]),
    )
    def answer(self, ways, n):
        for way in ways:
            targets = [each["target"] for each in self.run["choices"]]
            self.send(self.tickets[-1], targets[way % len(targets)], n)

    @rule(age=st.integers(1, 4), choice=st.sampled_from(["check", "ship", "end"]))
    def answer_out_of_turn(self, age, choice):
        self.send(self.tickets[-age:][0], choice, 1)

    @rule(step=st.sampled_from([*STEPS, "look", "funds", "pay"]))
    def rewind(self, step):
        self.do("rewind", "r1", step)

    @rule(edit=st.sampled_from(EDITS))
    def edit_and_migrate(self, edit):
        self.project.add("w", workflow(*(STEPS | edit).values(), END))
        self.do("migrate", "r1")

    @rule()
    def start_under(self):
        self.do("start", "aside", "--under", self.tickets[-1])

    @rule(step=st.sampled_from(["pick", "look"]))
    def park_and_resume(self, step):
        self.do("park", "r1")
        self.do("rewind", "r1", step)
        self.do("resume", "r1")

    @invariant()
    def nothing_is_passed_or_repeated(self):
        paid = [int(each) for each in self.project.read("paid").split()]
        assert len(paid) == len(set(paid)) and 3 not in paid
        assert set(paid) <= set(self.shipped)
        assert self.run["status"] != "finished"  # the only way there is through `ask`
        self.reached.update([self.run["step"], (self.run["stop"] or {}).get("reason")])
        self.reached["paid"] += len(paid)


def test_an_agent_cannot_pass(tmp_path):
    reached, numbers, openings = Counter(), count(), cycle(OPENINGS)
    run_state_machine_as_test(
        lambda: Agent(tmp_path / str(next(numbers)), reached, next(openings)),
        settings=settings(
            max_examples=40, stateful_step_count=12, phases=[Phase.generate]
        ),
    )
    moves = [(name, taken) for name in ("rewind", "migrate") for taken in (True, False)]
    wanted = ["ship", "paid", "look", "question", "rejected", "repeat", *moves]
    assert [each for each in wanted if not reached[each]] == []
