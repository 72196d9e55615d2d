"""If an edit lets an action run where the engine used to stop, the edit is risky.

For more seeds: `python tests/test_risk_properties.py FIRST LAST`.
"""

import itertools
import random
import sys
from collections import Counter
from pathlib import Path

from random_programs import edited, markdown, new_program
from statemark import Refused, ScriptResult
from statemark.engine import commands
from statemark.engine.heap import Heap
from statemark.engine.state import State
from statemark.migration.risk import program_risks
from statemark.model.headers import with_header
from statemark.project import modules
from statemark.project.modules import link_with
from statemark.project.root import Project
from statemark.runner.host import Host
from statemark.runner.local import Runner
from statemark_compiler.diff.compare import compare
from statemark_compiler.emit.module import module_body
from statemark_compiler.workspace import Workspace

# The inputs `a` and `b` (None: left out), the number that agents and scripts give, and luck.
WORLDS = list(itertools.product(range(3), [None, 0, 2], range(3), range(2)))
EDITS_PER_PROGRAM = 6


class Compiled:
    """A program in memory, which is its own files and its own loader."""

    def __init__(self, program):
        self.program = program
        self.texts = {f"workflows/{n}.md": markdown(f) for n, f in program.items()}
        self.project = Project(Path("/nowhere"))
        self.project.max_automatic_steps = 60
        workspace = Workspace(self.project, self)
        documents = {each.name: workspace.valid(each) for each in workspace.entries()}
        self.workflows = {name: each.workflow for name, each in documents.items()}
        self.modules = {
            name: with_header(module_body(each.workflow), each.sources)
            for name, each in documents.items()
        }

    def under(self, folder):
        return (name for name in self.texts if name.startswith(folder))

    def read(self, name):
        return self.texts[name].encode()

    def exists(self, name):
        return name in self.texts

    def link(self, name):
        return link_with(self.modules[name], self.modules.get)

    def loaded(self):
        """The workflows as `migrate` gets them."""
        return {name: modules.load_text(text) for name, text in self.modules.items()}


class Trial:
    """Tries every choice that an agent has in one world. No person ever answers."""

    def __init__(self, compiled, world):
        a, b, self.number, self.luck = world
        self.acted = self.was_refused = False
        scripts = {
            f"{name}:{key}": self.stand_in(step)
            for name, flow in compiled.program.items()
            for key, step in flow["steps"].items()
            if "code" in step and key in compiled.workflows[name].steps
        }
        self.host, self.heap = Host(compiled.project, compiled, scripts), Heap()
        inputs = {"a": a} | ({} if b is None else {"b": b})
        runner = self.attempt(State(), commands.Start("outer", inputs))
        if runner:
            runner.submit(commands.Advance())
            self.explore(runner)

    def stand_in(self, step):
        def run(values):
            self.acted |= step.get("irreversible", False)
            code = eval(step["code"], {"luck": self.luck, **values})
            outputs = dict.fromkeys(step.get("outputs", ()), self.number)
            return ScriptResult(code % 3, outputs=outputs)

        return run

    def attempt(self, state, command):
        runner = Runner(self.host, State.from_json(state.to_json()), self.heap)
        try:
            runner.submit(command)
        except Refused as refusal:
            assert refusal.code == "bad-value", refusal
            self.was_refused = True
            return None
        return runner

    def explore(self, first):
        pending, seen = [first], set()
        for runner in pending:
            context, cursor = runner.context, runner.context.cursor
            if self.acted or cursor.status != "waiting" or self.place(context) in seen:
                continue
            seen.add(self.place(context))
            for target, outputs in context.step.choices.items():
                given = dict.fromkeys(outputs, self.number)
                after = self.attempt(
                    context.state, commands.Answer(cursor.ticket, target, given)
                )
                pending += [after] if after else []

    def place(self, context):
        return repr(
            [
                (
                    frame["step"],
                    frame["counts"],
                    frame["loop"] and frame["loop"]["index"],
                    {n: b["value"] for n, b in context.bindings_of(frame).items()},
                )
                for frame in context.frames()
            ]
        )


def opened(before, new):
    """The worlds in which only the new version acts."""
    for world, old in before.items():
        is_open = not old.acted and Trial(new, world).acted
        if is_open and not is_beside_the_point(before, new, world):
            yield world


def is_beside_the_point(before, new, world):
    """Whether the old version refused a value that makes no difference to the new one."""
    if not before[world].was_refused:
        return False
    for count in (1, 2, 3):
        for places in itertools.combinations(range(3), count):
            others = [
                each
                for each in WORLDS
                if all(each[i] == world[i] for i in range(4) if i not in places)
            ]
            if any(before[each].acted for each in others) and all(
                trial.acted or trial.was_refused
                for trial in (Trial(new, each) for each in others)
            ):
                return True
    return False


def survey(seeds):
    """Counts by (sort of edit, opens the action, is risky), and the edits that were missed."""
    counts, missed = Counter(), []
    for seed in seeds:
        rng = random.Random(seed)
        program = new_program(rng)
        try:
            old = Compiled(program)
        except Refused:
            continue
        before = {world: Trial(old, world) for world in WORLDS}
        if all(trial.acted for trial in before.values()):
            continue  # nothing is left to open
        for _ in range(EDITS_PER_PROGRAM):
            sort, changed = edited(rng, program)
            try:
                new = Compiled(changed)
            except Refused:
                continue
            if new.texts == old.texts:
                continue
            comparisons = compare(old.workflows, new.workflows)
            for_diff = any(each.risks for c in comparisons for each in c.changes)
            for_migrate = any(program_risks(old.loaded(), new.loaded()))
            world = next(opened(before, new), None)
            counts[sort, world is not None, for_diff] += 1
            if world and not (for_diff and for_migrate):
                missed.append((seed, sort, world, old.texts, new.texts))
    return counts, missed


def test_an_edit_that_lets_an_action_run_is_risky():
    counts, missed = survey(range(60))
    assert missed == []
    opening = {sort for sort, opens, _ in counts if opens}
    assert opening >= {"route", "condition", "other step", "default", "start", "verify"}
    harmless = {sort for sort, _, is_risky in counts if not is_risky}
    assert harmless >= {"wording", "type", "new step", "limit"}


if __name__ == "__main__":
    counts, missed = survey(range(int(sys.argv[1]), int(sys.argv[2])))
    print("edit            opens: risky, missed   does not: risky, harmless")
    for sort in sorted({sort for sort, *_ in counts}):
        row = [counts[sort, o, r] for o in (True, False) for r in (True, False)]
        print(f"{sort:14}" + "".join(f"{each:12}" for each in row))
    for seed, sort, world, old, new in missed:
        print(f"Missed: seed {seed}, {sort}, in the world {world}")
    sys.exit(bool(missed))
