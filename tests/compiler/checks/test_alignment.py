"""A list that lacks the items which failed is followed into and out of calls."""

import pytest
from kit import config

MEASURE = "## Measure\n\n" + config(
    for_each={"file": "files"}, outputs={"sizes": "str"}, save_failed_to="left"
)
KEPT = "[x for x in files if x not in left]"


def plain(*steps, **keys):
    return "\n\n".join(["# W", config(**keys), *steps]) + "\n"


def report(pair):
    return f'## Report\n\n{{{{ value("zip({pair})") }}}}'


def call(name, save=None, **values):
    return "## Call\n\n" + config(workflow=name, with_=values, save=save or {})


def codes(project):
    return [code for code, _ in project.findings()]


@pytest.mark.parametrize("callee", ["table", "middle"])
@pytest.mark.parametrize("names, found", [("files", ["misaligned-lists"]), (KEPT, [])])
def test_a_callee_pairs_what_it_is_given(project, callee, names, found):
    inputs = {"a": "list", "b": "list"}
    project.add("table", plain(report("a, b"), inputs=inputs))
    project.add("middle", plain(call("table", a="b", b="a"), inputs=inputs))
    steps = MEASURE, call(callee, a=names, b="sizes")
    project.add("w", plain(*steps, inputs={"files": "list"}))
    assert codes(project) == found


@pytest.mark.parametrize("names, found", [("mine", ["misaligned-lists"]), ("kept", [])])
def test_a_caller_pairs_what_it_gets_back(project, names, found):
    finish = "## Finish\n\n" + config(with_={"kept": KEPT})
    outputs = {"sizes": "list", "kept": "list"}
    project.add(
        "all", plain(MEASURE, finish, inputs={"files": "list"}, outputs=outputs)
    )
    steps = call("all", {"got": "sizes", "kept": "kept"}, files="mine")
    project.add("w", plain(steps, report(f"{names}, got"), inputs={"mine": "list"}))
    assert codes(project) == found


def test_a_callees_own_mistake_is_reported_once(project):
    project.add("all", plain(MEASURE, report("files, sizes"), inputs={"files": "list"}))
    project.add("w", plain(call("all", files="mine"), inputs={"mine": "list"}))
    assert codes(project) == ["misaligned-lists"]
