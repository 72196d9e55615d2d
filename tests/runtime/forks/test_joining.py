"""What a fork starts, and what its join hands on."""

import pytest
import statemark as sm
from kit import END, FAIL, action, branch, fork, gate, section, var, verify, workflow

MERGE = action("Merge", "end")


def giving(name, **keys):
    return branch(name, outputs={name: "int"}, **keys)


@pytest.fixture(params=["memory", "store"])
def start(project, request):
    def start(*sections, inputs=None, given=None):
        ends = [END, *[FAIL] * ('"fail"' in "".join(sections))]
        project.add("w", workflow(*sections, *ends, inputs=inputs or {}))
        store = sm.Store(project.root / "state") if request.param == "store" else None
        return project.module("w").MACHINE().start(store=store, **given or {})

    return start


def at(run, label):
    return run.at(next(each.ticket for each in run.open if each.branch == label))


def labels(run):
    return [each["branch"] for each in run.open]


def test_a_branch_sees_the_values_of_the_fork_and_they_arrive_together(start):
    run = start(fork(giving("a"), giving("b"), ok="merge"), MERGE)
    at(run, "b").next("done", b=2)
    assert at(run, "a").values == {}
    assert at(run, "a").next("done", a=1).values == {"a": 1, "b": 2}


def test_a_used_ticket_never_answers_a_sibling(start):
    run = start(fork(branch("a"), branch("b")))
    place = at(run, "a")
    place.next("done")
    with pytest.raises(sm.Refused, match="has been used"):
        place.next("done")
    with pytest.raises(sm.Refused, match="no ticket of this run"):
        run.at("r99.2")
    assert labels(run) == ["b"]


def test_a_failed_or_skipped_branch_leaves_its_values_unset(start):
    before = section("Set", "set", with_={"a": 0, "b": 0, "c": 0}, next="fork")
    arms = giving("a"), giving("b"), giving("c", if_="a > 0")
    run = start(before, fork(*arms, ok="merge", need=1, save_failed_to="lost"), MERGE)
    assert labels(run) == ["a", "b"]
    at(run, "a").next("done", a=1)
    assert labels(run) == ["b"]  # `need` is no race
    assert at(run, "b").next("fail").values == {"a": 1, "lost": ["b"]}


def test_the_others_values_arrive_on_the_failure_route(start):
    run = start(fork(giving("a"), giving("b"), failed="merge"), MERGE)
    run.next("fail").next("done", b=2)
    assert (run.step, run.values) == ("merge", {"b": 2})
    assert "The branch `a` failed." in run.text


def test_once_it_cannot_succeed_nothing_new_starts_and_the_rest_is_awaited(start):
    run = start(fork(*map(branch, "abc"), limit=2, failed=None))
    at(run, "a").next("fail")
    assert labels(run) == ["b"]
    assert run.next("done").status == "failed" and "`a` failed" in run.text


@pytest.mark.parametrize(
    ("need", "status"), [({}, "finished"), ({"need": 1}, "failed")]
)
def test_with_every_branch_skipped_it_joins_at_once(start, need, status):
    assert start(fork(branch("a", if_="1 > 2"), **need)).status == status


MALFORMED = {"require": "b > 0", "layer": "validation"}


def test_a_gate_asks_one_branch_again(start):
    run = start(
        fork(giving("a"), giving("b"), ok="check"), gate("Check", "end", MALFORMED)
    )
    run.next("done", a=1).next("done", b=0)
    assert labels(run) == ["b"] and "rejected the last answer" in run.text
    assert run.values == {}
    assert run.next("done", b=2).values == {"a": 1, "b": 2}


def test_a_rule_on_two_branches_asks_both_and_blames_neither(start):
    rule = MALFORMED | {"require": "a == b"}
    arms = giving("a"), giving("b"), giving("c")
    run = start(fork(*arms, ok="check"), gate("Check", "end", rule))
    run.next("done", a=1).next("done", b=2).next("done", c=3)
    assert labels(run) == ["a", "b"]
    assert [each["set_by"] for each in run.log() if each["event"] == "rejected"] == [
        None
    ]


@pytest.mark.parametrize(
    ("acting", "status"), [("a", "waiting"), ("b", "needs_person")]
)
def test_only_its_own_irreversible_step_keeps_a_branch_from_being_asked_again(
    project, start, acting, status
):
    act = action("Act", "end", irreversible=True, outputs={"n": "int"})
    project.add(
        "act",
        workflow(
            gate("Sure", "act", "1 > 0", allow=["constant-rule"]),
            act,
            END,
            outputs={"n": "int"},
        ),
    )
    arms = [
        (
            branch(name, "call", workflow="act", save={name: "n"})
            if name == acting
            else giving(name)
        )
        for name in "ab"
    ]
    run = start(fork(*arms, ok="check"), gate("Check", "end", MALFORMED))
    for name in "ab":
        run.next("end", n=0) if name == acting else run.next("done", **{name: 0})
    assert run.status == status


def test_asking_one_branch_again_opens_no_way_back_past_a_siblings_action(start):
    run = start(
        gate("Sure", "fork", "1 > 0", allow=["constant-rule"]),
        fork(branch("pay", irreversible=True), giving("b"), ok="check"),
        gate("Check", "merge", MALFORMED),
        MERGE,
    )
    run.next("done").next("done", b=0).next("done", b=1)
    with pytest.raises(sm.Refused, match="past an irreversible step"):
        run.rewind("fork")


def test_correcting_the_list_of_failures_leaves_the_branches_their_values(start):
    arms = fork(giving("a"), giving("b"), ok="check", save_failed_to="lost")
    run = start(arms, gate("Check", "end", "len(lost) > 0", "a > 1"))
    run.next("done", a=1).next("done", b=1).resolve("correct", lost=["b"], by="me")
    assert (run.stop["set_by"], run.values["lost"]) == ("a", ["b"])
    assert labels(run.resolve("retry", by="me")) == ["a"]


def test_a_person_corrects_a_value_after_the_join(start):
    before = section("Set", "set", with_={"c": 9}, next="fork")
    run = start(
        before,
        fork(giving("a"), giving("b"), giving("c", if_="c < 0"), ok="check"),
        gate("Check", "end", "b > 0"),
    )
    run.next("done", a=1).next("done", b=0)
    assert (run.stop["set_by"], run.stop["lag"]) == ("b", 1)
    run.resolve("correct", b=5, by="me")
    assert (run.status, run.values) == ("finished", {"a": 1, "b": 5})


def test_a_correction_after_the_join_meets_the_verify_of_its_branch(start):
    checked = giving("a", text=verify(f"test {var('a')} -gt 5"))
    run = start(fork(checked, giving("b"), ok="check"), gate("Check", "end", "a < 10"))
    at(run, "b").next("done", b=1)
    run.next("done", a=11).resolve("correct", a=1, b=2, by="me")
    assert labels(run) == ["a"] and "Your answer was not taken" in run.text
    run.next("done", a=12).resolve("correct", a=7, by="me")
    assert (run.status, run.values) == ("finished", {"a": 7, "b": 2})


def test_a_retry_of_one_branch_keeps_the_correction_of_another(start):
    arms = giving("a"), giving("b")
    run = start(
        fork(*arms, ok="check", max_visits=2), gate("Check", "end", "a > 0", "b > 0")
    )
    run.next("done", a=0).next("done", b=0).resolve("retry", by="me")
    run.next("done", a=0).resolve("correct", a=1, by="me")  # past `max_visits` too
    run.resolve("retry", by="me")
    assert run.stop["reason"] == "limit"
    assert labels(run.resolve("retry", by="me")) == ["b"]
    assert run.next("done", b=2).values == {"a": 1, "b": 2}


def calling(project, *steps, **keys):
    ends = [END, *[FAIL] * ('"fail"' in "".join(steps))]
    project.add("one", workflow(*steps, *ends, inputs={"n": "int"}, **keys))


def each(items, width, **keys):
    return section(
        "Each",
        "call",
        workflow="one",
        for_each={"n": items},
        parallel=width,
        goto_on_success="end",
        **keys,
    )


def test_a_stop_in_a_branch_cannot_go_back_past_the_fork(project, start):
    calling(project, gate("Check", "end", "n > 0"))
    ask = action("Ask", "fork", outputs={"n": "int"})
    run = start(
        ask, fork(branch("a", "call", workflow="one", with_={"n": "n"}), branch("b"))
    )
    run.next("fork", n=0)
    assert (run.status, run.step, labels(run)) == ("waiting", "b", ["b", "a"])
    assert at(run, "a").stop["set_by"] == "ask"
    with pytest.raises(sm.Refused, match="before the branches began"):
        at(run, "a").resolve("correct", n=1, by="me")
    at(run, "a").resolve("retry", by="me")
    assert at(run, "a").step == "check"
    at(run, "a").resolve("fail", by="me")
    assert run.next("done").step == "fail"


def test_a_persons_abort_in_a_branch_ends_the_run(project, start):
    calling(project, gate("Check", "end", "n > 0"))
    run = start(each("[0, 0]", 2))
    assert run.resolve("abort", by="me").status == "aborted" and run.open == []


def test_failed_items_are_collected_in_their_order(project, start):
    calling(project, action("Try", "end", "fail"))
    run = start(each("[5, 6, 7]", 3, save_failed_to="lost"))
    for index, target in [(2, "fail"), (1, "end"), (0, "fail")]:
        at(run, index).next(target)
    assert (run.status, run.get("lost")) == ("finished", [5, 7])


def test_a_failed_item_starts_no_more_and_takes_the_failure_route(project, start):
    calling(project, action("Try", "end", "fail"))
    run = start(each("[5, 6, 7]", 2, goto_on_failure="fail", save_error_to="why"))
    assert labels(at(run, 1).next("fail")) == [0]
    assert (run.next("end").step, run.get("why")) == ("fail", "It failed.")


def test_nested_forks_share_the_limit_of_64(project, start):
    calling(project, fork(*map(branch, "abc")))
    run, answers = start(each(str(list(range(30))), 30)), 0
    assert len(run.open) == 64
    while run.status == "waiting":
        run.next("done")
        answers += 1
    assert (run.status, answers) == ("finished", 90)


def test_recursion_through_a_fork(project):
    test = section(
        "Test", "branch", when=[{"if": "n < 2", "goto": "small"}], otherwise="fork"
    )
    arms = (
        branch(name, "call", workflow="w", with_={"n": f"n - {by}"}, save={name: "fib"})
        for name, by in [("a", 1), ("b", 2)]
    )
    small, end = (
        section(name, "finish", with_={"fib": source})
        for name, source in [("Small", "n"), ("End", "a + b")]
    )
    project.add(
        "w",
        workflow(
            test,
            fork(*arms, failed=None),
            small,
            end,
            inputs={"n": "int"},
            outputs={"fib": "int"},
        ),
    )
    assert project.module("w").MACHINE().start(n=12).outputs == {"fib": 144}


def test_an_open_fork_is_not_rewound_and_a_joined_one_is(start):
    run = start(fork(branch("a"), ok="merge"), MERGE)
    with pytest.raises(sm.Refused, match="open branches"):
        run.rewind("fork")
    with pytest.raises(sm.Refused, match="ran in a branch"):
        run.next("done").rewind("a")
    assert labels(run.rewind("fork")) == ["a"]


def test_a_parked_fork_takes_no_answer(start):
    run = start(fork(branch("a"))).park()
    with pytest.raises(sm.Refused, match="parked"):
        run.next("done")
    assert run.status == "parked" and run.resume().next("done").status == "finished"


def test_a_snapshot_keeps_the_branches(project):
    project.add("w", workflow(fork(giving("a"), giving("b")), END, FAIL))
    machine = project.module("w").MACHINE
    run = machine.restore(machine().start().next("done", a=1).snapshot())
    assert run.next("done", b=2).values == {"a": 1, "b": 2}


def test_a_chosen_workflow_that_acts_on_a_file_stops_in_a_branch(project, start):
    project.write("notes.txt", "")
    act = action("Act", "end", text=var("file"), irreversible=True)
    project.add(
        "act",
        workflow(gate("Sure", "act", "file != ''"), act, END, inputs={"file": "path"}),
    )
    arm = branch("a", "call", workflow_from="it", with_={"file": "'notes.txt'"})
    run = start(fork(arm), inputs={"it": "workflow"}, given={"it": "act"})
    assert run.stop["reason"] == "changed" and "Another branch" in run.text
    assert run.resolve("retry", by="me").next("end").status == "finished"
