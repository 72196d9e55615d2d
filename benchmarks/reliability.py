"""A seeded simulation of gates and retries. See docs/design/figures.md."""

import argparse
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any, NamedTuple

from statemark import ScriptResult, Store
from statemark.run import AnyRun
from statemark.steps.script import MALFORMED
from statemark_cli.service.report import summarise

from .chart import Panel, draw

STEPS = ("classify", "gather", "plan", "draft", "prepare")
LAYOUTS = {
    "no gates": (),
    "one last gate": ("prepare",),
    "three gates": ("classify", "plan", "prepare"),
    "a gate after every step": STEPS,
}
ERROR_RATE = 0.05
JUDGEMENT_SHARE = 0.5  # of mistakes; the rest are slips
REPEAT_RATE = 0.8  # of a wrong judgement, when its step runs again
CATCH_RATE = 0.8
RIGHT, SLIP, JUDGEMENT = "right", "slip", "judgement"


class Scenario(NamedTuple):
    layout: str
    catch_rate: float = CATCH_RATE
    shared_misses: bool = False  # a mistake that one gate misses, they all miss
    blind_retry: bool = False


GATED = list(LAYOUTS)[1:]
CHARTED = [Scenario(layout) for layout in LAYOUTS]
SCENARIOS = [
    *CHARTED,
    *(Scenario(layout, catch_rate=0.5) for layout in GATED),
    *(Scenario(layout, shared_misses=True) for layout in GATED),
    Scenario("three gates", blind_retry=True),
]


def _section(name: str, settings: str, body: str) -> str:
    return f"## {name}\n\n```toml statemark\n{settings}\n```\n\n{body}\n"


def _script_reading(steps: Sequence[str]) -> str:
    # A function takes its place, and is given the values that the script names.
    words = " ".join(f'{{{{ var("{step}_result") }}}}' for step in steps)
    return f"```bash statemark script\n./stand-in {words}\n```"


def workflow_source(gated: Sequence[str]) -> str:
    sections = ["# Simulation\n\nFive steps, then an action.\n"]
    for count, (step, following) in enumerate(zip(STEPS, [*STEPS[1:], "act"]), 1):
        gate = f"check_{step}"
        target = gate if step in gated else following
        settings = f'kind = "request_action"\noutputs = {{ {step}_result = "str" }}'
        sections.append(_section(step, settings, f'Work. `{{{{ goto("{target}") }}}}`'))
        if step in gated:
            settings = f'kind = "gate"\nnext = "{following}"'
            sections.append(_section(gate, settings, _script_reading(STEPS[:count])))
    # The compiler refuses an irreversible step that has no gate before it.
    settings = (
        f'kind = "run_script"\nirreversible = {"true" if gated else "false"}\n'
        'goto_on_success = "done"\ngoto_on_failure = "done"'
    )
    sections.append(_section("act", settings, _script_reading(STEPS)))
    return "\n".join([*sections, _section("done", 'kind = "finish"', "Done.")])


def workflow_name(layout: str) -> str:
    return layout.replace(" ", "_")


def build(root: Path) -> dict[str, Any]:
    """Compile a workflow for each layout in the project `root`, and give their classes."""
    (root / "workflows").mkdir(exist_ok=True)
    (root / "statemark.toml").touch()
    for layout, gated in LAYOUTS.items():
        file = root / "workflows" / f"{workflow_name(layout)}.md"
        file.write_text(workflow_source(gated), encoding="utf-8")
    command = [sys.executable, "-m", "statemark_cli", "compile"]
    compiled = subprocess.run(
        command, cwd=root, capture_output=True, text=True, check=False
    )
    if compiled.returncode:
        raise SystemExit(compiled.stdout + compiled.stderr)
    files = {each: root / "generated" / f"{workflow_name(each)}.py" for each in LAYOUTS}
    return {each: runpy.run_path(str(file))["MACHINE"] for each, file in files.items()}


class Catch(NamedTuple):
    set_by: str
    found_by: str
    lag: int


@dataclass
class Tally:
    wrong_actions: int = 0
    checks: int = 0
    people_asked: int = 0


class Simulation:
    """Plays the agent, the gates, the person and the action. The engine does the rest."""

    def __init__(self, machine: Any, scenario: Scenario, seed: int) -> None:
        self.scenario, self.seed, self.tally = scenario, seed, Tally()
        gates = {
            f"check_{step}": partial(self._check, step)
            for step in STEPS
            if f"check_{step}" in machine.workflow.steps
        }
        self._machine = machine(scripts={**gates, "act": self._act})

    def play(
        self, number: int, store: Store | None = None
    ) -> tuple[AnyRun, list[Catch]]:
        """One run, and what its gates caught by the simulation's own count of steps."""
        # Run `number` begins with the same mistakes in every scenario.
        self._dice = {
            user: Random(f"{self.seed}/{number}/{user}") for user in (*STEPS, "gates")
        }
        self._steps_run = 0
        self._results: dict[str, str] = {}
        self._planted_at: dict[str, int] = {}
        self._visible: dict[str, bool] = {}
        self._catches: list[Catch] = []
        run: AnyRun = self._machine.start(store=store)
        while run.status != "finished":
            self._steps_run += 1
            if stop := run.stop:
                self.tally.people_asked += 1
                self._results[stop["set_by"]] = RIGHT
                run.resolve("correct", {stop["value"]: RIGHT}, by="simulation")
            else:
                run.next(run.choices[0], **{f"{run.step}_result": self._work(run.step)})
        return run, self._catches

    def _work(self, step: str) -> str:
        dice = self._dice[step]
        if self._results.get(step) != JUDGEMENT or dice.random() >= REPEAT_RATE:
            is_wrong = dice.random() < ERROR_RATE
            mistake = JUDGEMENT if dice.random() < JUDGEMENT_SHARE else SLIP
            self._results[step] = mistake if is_wrong else RIGHT
            self._visible[step] = dice.random() < self.scenario.catch_rate
        self._planted_at[step] = self._steps_run
        return self._results[step]

    def _notices(self, step: str) -> bool:
        if self.scenario.shared_misses:
            return self._visible[step]
        return self._dice["gates"].random() < self.scenario.catch_rate

    def _check(self, after: str, values: Mapping[str, Any]) -> ScriptResult:
        self._steps_run += 1
        self.tally.checks += 1
        for step in STEPS[: STEPS.index(after) + 1]:
            result = values[f"{step}_result"]
            if result != RIGHT and self._notices(step):
                lag = self._steps_run - self._planted_at[step]
                self._catches.append(Catch(step, f"check_{after}", lag))
                is_retried = result == SLIP or self.scenario.blind_retry
                return ScriptResult(
                    MALFORMED if is_retried else 1, outputs={"blame": f"{step}_result"}
                )
        return ScriptResult()

    def _act(self, values: Mapping[str, Any]) -> None:
        self.tally.wrong_actions += any(each != RIGHT for each in values.values())


class Figures(NamedTuple):
    """All but the lag are for 100 runs."""

    wrong_actions: float
    mean_lag: float | None
    thrown_away: float
    checks: float
    people_asked: float


def measure(machine: Any, scenario: Scenario, runs: int, seed: int) -> Figures:
    simulation = Simulation(machine, scenario, seed)
    played = (simulation.play(number) for number in range(runs))
    # A run in which nothing was caught has no lag and undoes nothing.
    report = summarise(
        {
            str(number): run.log()
            for number, (run, caught) in enumerate(played)
            if caught
        }
    )
    lags = [error["lag"] for error in report["errors"]]
    tally = simulation.tally
    return Figures(
        100 * tally.wrong_actions / runs,
        fmean(lags) if lags else None,
        100 * report["thrown_away"] / runs,
        100 * tally.checks / runs,
        100 * tally.people_asked / runs,
    )


def table(results: Mapping[Scenario, Figures]) -> str:
    lines = [
        (
            "| gates | catch rate | retry | wrong actions | mean lag"
            " | steps thrown away | checks paid for | people asked |"
        ),
        "|---|---|---|--:|--:|--:|--:|--:|",
    ]
    for scenario, figures in results.items():
        catch = f"{scenario.catch_rate:.0%}"
        catch += ", shared misses" if scenario.shared_misses else ""
        retry = "blind" if scenario.blind_retry else "by layer"
        cells = [
            scenario.layout,
            *([catch, retry] if LAYOUTS[scenario.layout] else ["", ""]),
            *("" if figure is None else f"{figure:.1f}" for figure in figures),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def chart(results: Mapping[Scenario, Figures], runs: int, seed: int) -> str:
    rows = [results[scenario] for scenario in CHARTED]
    return draw(
        "Simulation: five steps, each wrong 5% of the time, then an action",
        f"Per 100 runs, except lag. Gates catch {CATCH_RATE:.0%} and miss independently;"
        f" retry by layer. {runs:,} runs a row, seed {seed}.",
        [scenario.layout for scenario in CHARTED],
        [
            Panel("Wrong actions", [row.wrong_actions for row in rows]),
            Panel("Mean lag, in steps", [row.mean_lag for row in rows]),
            Panel("Steps thrown away", [row.thrown_away for row in rows]),
            Panel("Checks paid for", [row.checks for row in rows]),
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=700, help="runs for each row")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--chart", type=Path, help="write the chart to this SVG file")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        machines = build(Path(folder))
        results = {
            each: measure(machines[each.layout], each, options.runs, options.seed)
            for each in SCENARIOS
        }
    print(table(results))
    if options.chart:
        try:
            picture = chart(results, options.runs, options.seed)
            options.chart.write_text(picture, encoding="utf-8")
        except OSError as error:
            parser.error(f"the chart can't be written: {error}")


if __name__ == "__main__":
    main()
