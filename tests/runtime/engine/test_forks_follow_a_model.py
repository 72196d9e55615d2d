"""In whatever order an agent answers a run's branches, it stands where a simple model does."""

import json
from collections import Counter
from itertools import count, cycle
from random import Random

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from kit import END, Scratch, action, config, section, workflow
from statemark import Refused, Store

# The `need` and `limit` of the outer fork, and the width of its `for_each`.
SHAPES = [(None, None, 2), (3, None, 3), (2, 2, 1), (None, 1, 2)]


def agent(name):
    return f"### {name}\n\n{config(outputs={name: 'int'})}\n\nGive {name}."


def call(name, **keys):
    return f"### {name}\n\n{config(kind='call', **keys)}"


def fan(**keys):
    given = {key: value for key, value in keys.items() if value is not None}
    return section("Fan", "parallel", save_failed_to="dropped", **given)


def add_workflows(project, need, limit, width):
    pair = agent("x"), agent("y"), END
    both = workflow(fan(goto_on_success="end"), *pair, outputs={"x": "int"})
    either = workflow(
        fan(goto_on_success="end", need=1),
        *pair,
        inputs={"item": "int"},
        outputs={"dropped": "list"},
    )
    each = {"for_each": {"item": "[0, 1, 2]"}, "parallel": width}
    main = workflow(
        fan(goto_on_success="won", goto_on_failure="lost", need=need, limit=limit),
        agent("a"),
        call("pair", workflow="both", save={"pair": "x"}),
        call("each", workflow="either", save={"each": "dropped"}, **each),
        agent("b"),
        action("Won", "fan", "end"),
        action("Lost", "fan", "end"),
        END,
    )
    for name, text in {"both": both, "either": either, "w": main}.items():
        project.add(name, text)


class Leaf:
    succeeded = value = None

    def waiting(self, path):
        return {path: self}


class Fork:
    """`succeeded` is None until the join, and `value` is what its caller saves."""

    def __init__(self, branches, saves, need=None, limit=None):
        self.branches, self.saves = branches, saves
        self.need, self.limit = need or len(branches), limit or len(branches)
        self.begun = []

    def those(self, succeeded):
        return [
            each for each in self.begun if self.branches[each].succeeded is succeeded
        ]

    def waiting(self, path=""):
        """Begin what has room, and give the leaves that wait."""
        for name in self.begun:
            self.branches[name].waiting("")
        for name in list(self.branches)[len(self.begun) :]:
            can_succeed = len(self.branches) - len(self.those(False)) >= self.need
            if can_succeed and len(self.those(None)) < self.limit:
                self.begun.append(name)
                self.branches[name].waiting("")
        return {
            where: leaf
            for name in self.those(None)
            for where, leaf in self.branches[name]
            .waiting(f"{path}/{name}".lstrip("/"))
            .items()
        }

    @property
    def succeeded(self):
        return None if self.those(None) else len(self.those(True)) >= self.need

    @property
    def value(self):
        return self.saves(self)


def model_of(need, limit, width):
    def pair(saves, need=None):
        return Fork({"x": Leaf(), "y": Leaf()}, saves, need)

    items = {index: pair(lambda fork: fork.those(False), need=1) for index in range(3)}
    branches = {
        "a": Leaf(),
        "pair": pair(lambda fork: fork.branches["x"].value),
        "each": Fork(
            items, lambda _: [each.value for each in items.values()], limit=width
        ),
        "b": Leaf(),
    }

    def values(fork):
        arrived = {name: branches[name].value for name in fork.those(True)}
        return arrived | {"dropped": fork.those(False)}

    return Fork(branches, values, need, limit)


class Agent(RuleBasedStateMachine):
    def __init__(self, project, machine, shape, seed, folder, reached):
        super().__init__()
        self.root, self.machine, self.shape = project.root, machine, shape
        self.file, self.reached = folder and folder / f"{seed}.db", reached
        self.random = Random(seed)  # Hypothesis would favour the first branch
        self.luck = (1, 0.8, 0.6)[seed % 3]
        self.store = folder and Store(self.file)
        self.run = machine.start(store=self.store, root=self.root)
        self.model, self.numbers = model_of(*shape), count()
        self.tickets, self.used, self.before = {}, [], {}
        self.agrees()
        while not self.before:  # one whole fork first, so that each kind of join is met
            self.answer(1)

    def teardown(self):
        if self.store:
            self.store.close()

    def refuses(self, code, move):
        before = self.run.refresh().open
        with pytest.raises(Refused) as refusal:
            move()
        assert (refusal.value.code, self.run.refresh().open) == (code, before)
        self.reached[code] += 1

    def any_path(self):
        return self.random.choice(sorted(self.tickets))

    def send(self, run, path, succeeds):
        leaf, ticket = self.model.waiting()[path], self.tickets.pop(path)
        leaf.succeeded, leaf.value = succeeds, next(self.numbers)
        if succeeds:
            run.at(ticket).next("done", **{path[-1]: leaf.value})
        else:
            run.at(ticket).next("fail")
        self.used.append(ticket)
        self.reached[f"depth {path.count('/')}"] += 1

    @rule(answers=st.integers(1, 8))
    def answer(self, answers):
        for _ in range(answers):
            self.send(self.run, self.any_path(), self.random.random() < self.luck)
            self.agrees()

    @rule()
    def answer_badly(self):
        path = self.any_path()
        place = self.run.at(self.tickets[path])
        self.refuses("bad-target", lambda: place.next("won"))
        self.refuses("bad-value", lambda: place.next("done", **{path[-1]: "text"}))

    @precondition(lambda self: self.used)
    @rule()
    def answer_with_a_used_ticket(self):
        ticket = self.random.choice(self.used[-3:])
        self.refuses("stale-ticket", lambda: self.run.at(ticket).next("fail"))

    @rule()
    def answer_with_a_foreign_ticket(self):
        run, number = self.tickets[self.any_path()].split(".")
        for ticket in (f"r99.{number}", f"{run}.9999"):
            self.refuses("stale-ticket", lambda t=ticket: self.run.at(t).next("fail"))

    @precondition(lambda self: self.store)
    @rule()
    def be_overtaken(self):
        """Another holder of the run answers first, and this one does not know it."""
        theirs, ours = self.any_path(), self.any_path()
        late = self.run.at(self.tickets[ours])
        with Store(self.file) as store:
            other = self.machine.open(store, self.run.id, root=self.root)
            self.send(other, theirs, succeeds=True)
        if ours == theirs:
            with pytest.raises(Refused) as refusal:
                late.next("fail")
            assert refusal.value.code == "stale-ticket"
        else:
            self.send(self.run, ours, succeeds=True)
        self.run.refresh()
        self.reached["overtaken"] += 1

    @rule()
    def put_away_and_take_up(self):
        if self.store:
            identity = self.run.id
            self.store.close()
            self.store = Store(self.file)
            self.run = self.machine.open(self.store, identity, root=self.root)
        else:
            snapshot = json.loads(json.dumps(self.run.snapshot()))
            self.run = self.machine.restore(snapshot, root=self.root)
        self.reached["taken up"] += 1

    @rule()
    def park_and_resume(self):
        self.run.park()
        ticket = self.tickets[self.any_path()]
        self.refuses("parked", lambda: self.run.at(ticket).next("fail"))
        self.run.resume()

    @rule()
    def rewind(self):
        self.refuses("busy", lambda: self.run.rewind("fan"))

    @invariant()
    def agrees(self):
        if not self.model.waiting():
            self.join_and_fork_again()
        tickets = {place["path"]: place.ticket for place in self.run.open}
        assert self.run.status == "waiting"
        assert tickets.keys() == self.model.waiting().keys()
        assert self.tickets.items() <= tickets.items()
        issued = [*tickets.values(), *self.used]
        assert len(issued) == len(set(issued))
        self.tickets = tickets
        for path in tickets.keys() & {"a", "b"}:  # they see no sibling's answer
            assert self.run.at(tickets[path]).values == self.before

    def join_and_fork_again(self):
        step = "won" if self.model.succeeded else "lost"
        self.before = self.model.value
        assert (self.run.step, self.run.values) == (step, self.before)
        self.reached[step, bool(self.before["dropped"])] += 1
        self.reached["cut short"] += len(self.model.begun) < len(self.model.branches)
        self.run.next("fan")
        self.model = model_of(*self.shape)


@pytest.mark.parametrize("is_stored", [False, True], ids=["in memory", "in a store"])
def test_a_forked_run_follows_the_model(tmp_path, is_stored):
    variants = []
    for number, shape in enumerate(SHAPES):
        project = Scratch(tmp_path / str(number))
        add_workflows(project, *shape)
        variants.append((project, project.module("w").MACHINE(), shape))
    reached, turns = Counter(), cycle(variants)
    seeds, folder = count(), tmp_path if is_stored else None
    run_state_machine_as_test(
        lambda: Agent(*next(turns), next(seeds), folder, reached),
        settings=settings(
            max_examples=12, stateful_step_count=25, phases=[Phase.generate]
        ),
    )
    joins = [("won", False), ("won", True), ("lost", True), "cut short"]
    refusals = ["stale-ticket", "bad-value", "parked", "busy"]
    wanted = [*joins, *refusals, "depth 2", "taken up", *["overtaken"] * is_stored]
    assert [each for each in wanted if not reached[each]] == []
