"""A kind of step that the risk rules have never met counts as risky where it feeds a guard."""

from dataclasses import dataclass

import statemark as sm
from statemark.migration.risk import program_risks
from statemark.model.types import STR
from statemark.model.workflow import Edge, Step


@dataclass(kw_only=True, eq=False, repr=False)
class LookUp(Step):
    kind = "look_up"

    table: str
    next: str

    def _edges(self):
        return [Edge(self.next, "next", tuple(self.outputs))]

    def _reads(self):
        return ["key"]


def sample(*, checked="found", key="a", table="prices", title="Look"):
    rule = sm.Rule(sm.Expr(checked, (checked,)), "It is empty.")
    found = {"found": STR}
    steps = [
        sm.Set(
            id="pick",
            title="Pick",
            values={"key": key},
            outputs={"key": STR},
            next="look",
        ),
        LookUp(id="look", title=title, table=table, outputs=found, next="check"),
        sm.Gate(id="check", title="Check", rules=(rule,), next="end"),
        sm.Finish(id="end", title="End"),
    ]
    return sm.Workflow(
        name="w", title="W", start="pick", steps={s.id: s for s in steps}
    )


def causes(old, new):
    return [risk.causes for _, risk in program_risks({old.name: old}, {old.name: new})]


def test_its_own_fields_and_what_it_reads_are_risky():
    assert causes(sample(), sample(table="other")) == [("table",)]
    assert causes(sample(), sample(key="b")) == [("values",)]


def test_its_wording_is_not_and_neither_is_a_step_that_feeds_nothing():
    assert causes(sample(), sample(title="Find")) == []
    assert causes(sample(checked="key"), sample(checked="key", table="other")) == []
