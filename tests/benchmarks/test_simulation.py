"""A short form of the reliability simulation, and `report` held against what it planted."""

from xml.etree import ElementTree

import pytest
from kit import Scratch
from statemark import Store

from benchmarks import reliability
from benchmarks.chart import Panel, draw
from benchmarks.reliability import Scenario, Simulation, measure, workflow_name


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return Scratch(tmp_path_factory.mktemp("simulation"))


@pytest.fixture(scope="module")
def figures(machines):
    def of(layout, runs, **options):
        return measure(machines[layout], Scenario(layout, **options), runs, seed=1)

    return of


@pytest.fixture(scope="module")
def machines(scratch):
    return reliability.build(scratch.root)


@pytest.fixture
def many_mistakes(monkeypatch):
    monkeypatch.setattr(reliability, "ERROR_RATE", 0.3)


def test_without_gates_errors_compound(figures):
    right = 100 - figures("no gates", 200).wrong_actions
    assert right == pytest.approx(100 * 0.95**5, abs=6)  # two standard errors


def test_early_gates_shorten_the_lag_and_cost_checks(figures, many_mistakes):
    last, three, every = (figures(each, 15, catch_rate=1) for each in reliability.GATED)
    assert last.wrong_actions == three.wrong_actions == every.wrong_actions == 0
    assert last.mean_lag > three.mean_lag > every.mean_lag == 1
    assert last.thrown_away > every.thrown_away
    assert last.checks < three.checks < every.checks


def test_blind_retry_trades_people_for_wrong_actions(figures, many_mistakes):
    layered, blind = (figures("three gates", 30, blind_retry=b) for b in (False, True))
    assert blind.wrong_actions > layered.wrong_actions
    assert blind.thrown_away > layered.thrown_away
    # Retries are bounded, so a judgement that keeps coming back still reaches a person.
    assert 0 < blind.people_asked < layered.people_asked


def test_a_seed_repeats_its_figures(figures, many_mistakes):
    assert figures("three gates", 5) == figures("three gates", 5)


@pytest.mark.parametrize(
    "scenario",
    [Scenario("three gates", 0.6), Scenario("one last gate", blind_retry=True)],
)
def test_report_gives_the_injected_lags(scratch, machines, many_mistakes, scenario):
    simulation = Simulation(machines[scenario.layout], scenario, seed=1)
    store, injected = Store(scratch.root / ".statemark"), []
    for number in range(6):
        run, catches = simulation.play(number, store)
        injected += [(run.id, f"{each.set_by}_result", *each) for each in catches]

    report = scratch.json("report", workflow_name(scenario.layout))
    keys = ("run", "value", "set_by", "found_by", "lag")
    reported = [tuple(error[key] for key in keys) for error in report["errors"]]
    assert (report["runs"], report["finished"]) == (6, 6)
    assert sorted(reported) == sorted(injected)
    assert len({lag for *_, lag in injected}) > 2


def test_the_chart_keeps_text_as_text_and_bars_to_scale():
    picture = draw("<a> & b", "", ["x", "y", "z"], [Panel("P", [4, 1, None])])
    root = ElementTree.fromstring(picture)
    _, long, short = (float(each.get("width")) for each in root.findall("{*}rect"))
    assert (root.findtext("{*}title"), long / short) == ("<a> & b", 4)
