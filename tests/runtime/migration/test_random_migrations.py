"""Random workflows, walked at random and migrated on the way.

For more seeds, set MIGRATION_SEEDS.
"""

import copy
import os
import random
from collections import Counter
from contextlib import suppress
from itertools import count, pairwise
from pathlib import Path

from kit import END, FAIL, action, branch, fork, gate, section, var, verify, workflow
from statemark import Refused, Run
from statemark.engine import commands, scheduler
from statemark.engine.effects import HandlerResult
from statemark.engine.heap import Heap
from statemark.engine.state import State
from statemark.model.headers import with_header
from statemark.project.modules import link_with
from statemark.project.root import Project
from statemark.runner.host import Host
from statemark.runner.local import Runner
from statemark_compiler.emit.module import module_body
from statemark_compiler.workspace import Workspace

# If no migration took a person, 12 would pay twice, and 93 an unchecked value.
SEEDS = [12, 93, *range(int(os.environ.get("MIGRATION_SEEDS", "10")))]
KINDS = ["ask", "ask", "pay", "pay", "book", "gate", "event", "each", "approve", "nap"]
OUTER_KINDS = ["call", "calls", "fork", "fork", "check"]


def new_part(rng, name, kinds):
    """One or two steps about the value `on`. `flag` picks between two forms of them."""
    kind, on, flag = rng.choice(kinds), rng.choice("ab"), rng.random() < 0.5
    return {"name": name, "was": name, "kind": kind, "on": on, "flag": flag}


def new_program(rng):
    outer = [new_part(rng, f"s{n}", KINDS + OUTER_KINDS * 2) for n in range(4)]
    inner = [new_part(rng, f"t{n}", KINDS) for n in range(2)]
    for parts in (outer, inner):
        rng.choice(parts)["kind"] = "pay"
    if rng.random() < 0.3:  # a value whose gate lies some steps before the payment
        outer[0] |= {"kind": "gate", "on": "a"}
        outer[1] |= {"kind": rng.choice(KINDS), "on": "b"}
        outer[2] |= {"kind": "pay", "on": "b", "also": "a"}
    return {"outer": outer, "inner": inner}


def edited(rng, program, name):
    program = copy.deepcopy(program)
    parts = program[rng.choice(list(program))]
    part, new = rng.choice(parts), new_part(rng, name, KINDS)
    match rng.randrange(7):
        case 0:
            parts.insert(rng.randint(0, len(parts)), new)
        case 1 if parts[1:]:
            parts.remove(part)
        case 2:
            parts.remove(part)
            parts.insert(rng.randint(0, len(parts)), part)
        case 3 if part["kind"] != "check":
            part["name"] = name
        case 4:
            part["kind"] = {"book": "pay", "pay": "book"}.get(part["kind"], new["kind"])
        case 5:
            part["type"] = rng.choice(
                [{"type": "int", "min": 2}, {"type": "int", "max": 2}]
            )
        case _:
            part |= {"on": new["on"], "flag": new["flag"]}
    return program


def sections(part, to, first, text):
    """Every gate refuses a negative number, so one that is paid has passed none."""
    name, on, flag = part["name"], part["on"], part["flag"]
    sets, routes = {on: part.get("type", "int")}, {
        "goto_on_success": to,
        "goto_on_failure": "fail",
    }
    rule = {"require": f"{on} >= 0", "layer": "validation" if flag else "business"}
    act = {"heading": f"{name}_do", "kind": "function", "text": part["was"]} | routes
    inner = {"text": text, "workflow": "inner", "with_": {"a": on, "b": "b"}}
    match part["kind"]:
        case "ask":
            keys = {"deadline": 25, "goto_on_deadline": first} if flag else {}
            return [action(name, to, first, text=text, outputs=sets, **keys)]
        case "approve":
            return [action(name, to, "fail", kind="ask_human")]  # new words are risky
        case "check":
            text += f"\n\n{verify(f'test {var(on)} -ge 0')}"
            return [action(name, to, text=text, outputs=sets, max_visits=3)]
        case "gate":
            return [gate(name, to, rule, text=text)]
        case "pay":
            reads = [on, *part.get("also", ())]
            pay = section(**act, reads=reads, irreversible=True, undo=flag)
            return [gate(name, f"{name}_do", rule, text=text), pay]
        case "book":
            book = section(**act, reads=[on], undo=True)
            return [section(name, "output", text, next=f"{name}_do"), book]
        case "event":
            return [section(name, "wait", text, event=on, outputs=sets, next=to)]
        case "nap":
            return [section(name, "wait", text, duration=15, next=to)]
        case "call":
            return [section(name, "call", **inner, save={on: "a"}, **routes)]
        case "each" | "calls":
            keys = {"for_each": {"a": "[a, b, 1]"}, **routes}
            keys |= {"parallel": 2} if flag else {}
            if part["kind"] == "calls":
                return [section(name, "call", **inner | {"with_": {"b": on}}, **keys)]
            keys["for_each"] = {"x": "[a, b]"}
            return [section(name, "request_action", f"{text} {var('x')}", **keys)]
    other = "b" if on == "a" else "a"
    arms = [
        branch(f"{name}_ask", text=text, outputs=sets),
        branch(f"{name}_call", "call", **inner),
        branch(f"{name}_wait", "wait", event=other, outputs={other: "int"}),
    ]
    keys = {"limit": 2} if flag else {}
    return [fork(*arms, heading=name, ok=to, text=text, **keys)]


def markdown(parts, text):
    names = [each["name"] for each in parts]
    following = dict(pairwise([*names, "again"]))
    steps = (
        s for p in parts for s in sections(p, following[p["name"]], names[0], text)
    )
    again = action("Again", "end", names[0], "fail", text=text)
    return workflow(
        *steps, again, END, FAIL, inputs={"a": "int", "b": "int"}, outputs={"a": "int"}
    )


class Version:
    """A program in memory, which is its own files and its own loader."""

    def __init__(self, program, text="Words."):
        self.texts = {
            f"workflows/{n}.md": markdown(p, text) for n, p in program.items()
        }
        workspace = Workspace(Project(Path("/nowhere")), self)
        documents = map(workspace.valid, workspace.entries())
        self.modules = {
            each.workflow.name: with_header(module_body(each.workflow), each.sources)
            for each in documents
        }

    def under(self, folder):
        return (name for name in self.texts if name.startswith(folder))

    def read(self, name):
        return self.texts[name].encode()

    def exists(self, name):
        return name in self.texts

    def link(self, reference):
        return link_with(self.modules[Path(reference).stem], self.modules.get)


class Walk:
    """One run. Its choices depend only on the seed and on where the run stands."""

    def __init__(self, version, seed, clock, stop_choices):
        self.rng, self.clock, self.stop_choices = (
            random.Random(seed),
            clock,
            stop_choices,
        )
        checks = {
            f"outer:s{n}": lambda given: min(given.values()) >= 0 for n in range(4)
        }
        host = Host(Project(Path("/nowhere")), version, checks)
        self.runner = Runner(host, State(), Heap())
        self.run, self.paid, self.visited = Run(self.runner), [], []
        self.runner.submit(commands.Start("outer", {"a": 1, "b": self.number()}))
        self.runner.submit(commands.Advance())

    def number(self):
        return self.rng.choice([-1, 1, 2, 3])

    def places(self):
        return [*map(self.runner.cursor_at, scheduler.leaves(self.runner.context))]

    def standing(self):
        return self.run.status, [
            (
                *(place.path, place.cursor.step, place.cursor.status, place.wake_at),
                (place.cursor.stop or {}).get("reason"),
                (place.read(place.bindings), place.cursor.counts, place.feedback),
            )
            for place in self.places()
        ]

    def migrate(self, version):
        self.runner.host.loader = version
        try:
            self.run.migrate()
        except Refused as refusal:
            return refusal.code
        return "migrated"

    def turn(self):
        """Gives the code of the refusal, if there is one."""
        rng, run, luck = self.rng, self.run, self.rng.random()
        place = rng.choice(self.places() or [self.runner.context])
        self.visited.append(f"{place.workflow.name}:{place.cursor.step}")
        try:
            if luck < 0.01:
                run.abort()
            elif luck < 0.1:
                run.rewind(rng.choice(self.visited))
            elif luck < 0.15 or place.cursor.status == "sleeping":
                self.clock.now += 10
                name = rng.choice("ab")
                run.resume().send(name, **{name: self.number()})
            else:
                self.answer(place)
        except Refused as refusal:
            return refusal.code

    def answer(self, place):
        rng, step, ticket = self.rng, place.step, place.cursor.ticket
        submit, stop = self.runner.submit, place.cursor.stop
        if stop and stop["reason"] != "question":
            choice = rng.choice(self.stop_choices)
            values = {stop.get("value") or "a": 4} if choice == "correct" else {}
            submit(commands.Resolve(ticket, choice, values, "Kim"))
        elif step.is_function:
            build = self.runner.execute(commands.BuildRequest(ticket))
            if (call := self.runner.run_now(build)) is None:
                return
            if step.irreversible:
                self.paid.append(
                    (str(step.text), place.read("ab"), call.request.values)
                )
            failure = "failed" if rng.random() < 0.1 else None
            submit(commands.ApplyAnswer(ticket, HandlerResult(failure=failure)))
        else:
            names = [*step.choice_names]
            name = names[0] if rng.random() < 0.6 else rng.choice(names)
            outputs = step.choices[step.choice_names[name]]
            values = {each: self.number() for each in outputs}
            if stop:
                submit(commands.Resolve(ticket, name, values, "Kim"))
            else:
                submit(commands.Answer(ticket, name, values))


def course(versions, seed, clock, outcomes):
    """All that a run does, if it is moved to any of the later versions as it goes."""
    clock.now, rng = 0, random.Random(seed)
    walk = Walk(versions[0], seed, clock, ["retry", "override", "correct", "fail"])
    for _ in range(40):
        if not walk.runner.context.is_open:
            break
        if versions[1:] and rng.random() < 0.4:
            outcomes[
                walk.migrate(rng.choice(versions)), walk.runner.context.is_forked
            ] += 1
        yield walk.standing()
        yield walk.turn()
    yield walk.standing(), walk.paid


def test_new_wording_changes_nothing_that_a_run_does(clock):
    outcomes = Counter()
    for seed in SEEDS:
        program = new_program(random.Random(seed))
        versions = [Version(program), Version(program, "Other words.")]
        for walk in (f"{seed}.{n}" for n in range(3)):
            plain = [*course(versions[:1], walk, clock, outcomes)]
            assert [*course(versions, walk, clock, outcomes)] == plain, walk
    assert outcomes["migrated", True] and outcomes["migrated", False]
    assert {code for code, _ in outcomes} <= {"migrated", "busy"}  # while it undoes


def test_without_a_person_nothing_is_paid_unchecked_or_twice(clock):
    outcomes, names = Counter(), (f"n{n}" for n in count())
    for seed in SEEDS:
        rng = random.Random(seed)
        program = new_program(rng)
        versions = [Version(program)]
        for _ in range(4):
            with suppress(Refused):
                versions.append(Version(edited(rng, program, next(names))))
        for name in (f"{seed}.{n}" for n in range(6)):
            walk = Walk(versions[0], name, clock, ["fail"])
            for _ in range(40):
                if rng.random() < 0.3:
                    outcomes[walk.migrate(rng.choice(versions))] += 1
                walk.turn()
                if not walk.runner.context.is_open:
                    break
            assert all(min(given.values()) >= 0 for *_, given in walk.paid), name
            held = [(step, values) for step, values, _ in walk.paid]
            assert all(held.count(each) == 1 for each in held), name
            outcomes["paid"] += len(held)
    assert all(
        outcomes[each] for each in ("migrated", "needs-person", "misfit", "paid")
    )
