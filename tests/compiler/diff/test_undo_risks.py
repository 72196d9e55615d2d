"""A new way to a failure that undoes an irreversible step is risky."""

import pytest
from kit import END, FAIL, action, branch, fork, script, section, undo, workflow
from test_diff import commit


def pay(following, **keys):
    keys = {"text": undo("refund"), "irreversible": True} | keys
    ask = action("Ask", "pay", kind="ask_human")
    return [ask, script("Pay", "true", following, "fail", **keys)]


def mail(ok="end", failed="fail", code="true", heading="Mail"):
    return script(heading, code, ok, failed)


def say(following, heading="Say"):
    return section(heading, "output", "Said.", next=following)


def call(name, following="end", **keys):
    return section(
        name.title(), "call", workflow=name, goto_on_success=following, **keys
    )


def paid(*steps, **keys):
    """`steps` follow the payment, and a step that is in both versions."""
    first = steps[0].split()[1].lower() if steps else "end"
    return [*pay("thank", **keys), say(first, "Thank"), *steps]


def risks(project, old, new):
    """Each version is the steps of `w`, or those of each workflow."""
    for version in (old, new):
        for name, steps in (
            version if isinstance(version, dict) else {"w": version}
        ).items():
            project.add(name, workflow(*steps, END, FAIL, allow=["unreachable-step"]))
        if version is old:
            commit(project)
    changes = project.json("diff")["changes"]
    assert changes and all(each["change"] != "step-changed" for each in changes)
    return [risk for each in changes for risk in each["risks"]]


def counted(n, read="m"):
    """`n` is set, copied to `m`, and then tested."""
    when = [{"if": f"{read} > 1", "goto": "fail"}]
    return paid(
        section("Count", "set", with_={"n": n, "k": 1}, next="copy"),
        section("Copy", "set", with_={"m": "n + 0"}, next="test"),
        section("Test", "branch", when=when, otherwise="end"),
    )


ONE = branch("One", "run_script", code="true")
TWO = branch("Two", "run_script", code="true")
PAYING = branch("Paying", "call", workflow="payment")
PAYMENT = {"payment": pay("end")}
LATE = {"deadline": "1h", "goto_on_deadline": "fail"}
RISKY = {
    "a value that decides": (counted(1), counted(2)),
    "a script": (paid(), paid(mail())),
    "a function": (paid(), paid(section("Mail", "function", goto_on_success="end"))),
    "a second script": (paid(mail()), paid(mail("post"), mail(heading="Post"))),
    "a tolerated failure": (paid(mail(failed="end")), paid(mail())),
    "another script": (paid(mail()), paid(mail(code="false"))),
    "a choice": (paid(action("Do", "end")), paid(action("Do", "end", "fail"))),
    "a deadline": (paid(action("Do", "end")), paid(action("Do", "end", **LATE))),
    "a way on": (paid(say("end")), paid(say("fail"))),
    "a way to a step that may give up": (
        paid(
            mail("post", "post"),
            mail("end", "look", heading="Post"),
            action("Look", "end", "fail"),
        ),
        paid(
            mail("post", "look"),
            mail("end", "look", heading="Post"),
            action("Look", "end", "fail"),
        ),
    ),
    "a way on to an old script": (
        paid(action("Do", "say", "mail"), say("end"), mail()),
        paid(action("Do", "say", "mail"), say("mail"), mail()),
    ),
    "in the caller": (
        {"w": [call("payment")], **PAYMENT},
        {"w": [call("payment", "mail"), mail()]},
    ),
    "in a callee": (
        {"w": paid(call("post")), "post": [say("end")]},
        {"post": [say("mail"), mail()]},
    ),
    "a call": ({"w": paid(), "post": [mail()]}, paid(call("post"))),
    "a branch": (paid(fork(ONE)), paid(fork(ONE, TWO))),
    "a sibling": (
        {"w": [fork(PAYING, failed="end")], **PAYMENT},
        [fork(PAYING, TWO, failed="end")],
    ),
    "a sibling's callee": (
        {
            "w": [fork(PAYING, branch("Post", "call", workflow="post"), failed="end")],
            "post": [say("end")],
            **PAYMENT,
        },
        {"post": [say("mail"), mail()]},
    ),
}
HARMLESS = {
    "a value that decides nothing": (counted(1, "k"), counted(2, "k")),
    "a tolerated failure": (paid(), paid(mail(failed="end"))),
    "a text before an old failure": (paid(mail()), paid(say("mail"), mail())),
    "a text on the way to the end": (
        paid(mail()),
        paid(mail(failed="say"), say("fail")),
    ),
    "a repair": (
        paid(mail(heading="Post")),
        paid(mail("post", "fix"), action("Fix", "mail"), mail(heading="Post")),
    ),
    "before the payment": (
        [mail("ask"), *paid()],
        [mail("post"), mail("ask", heading="Post"), *paid()],
    ),
    "an ordinary undo": (paid(irreversible=False), paid(mail(), irreversible=False)),
    "no undo": (paid(text=""), paid(mail(), text="")),
    "a call that can't fail": ({"w": paid(), "post": [say("end")]}, paid(call("post"))),
    "a callee whose failure is tolerated": (
        {"w": paid(call("post", goto_on_failure="end")), "post": [say("end")]},
        {"post": [say("mail"), mail()]},
    ),
}


@pytest.mark.parametrize("old, new", RISKY.values(), ids=RISKY)
def test_a_new_way_is_risky(project, old, new):
    assert "undoes the irreversible step `pay`" in " ".join(risks(project, old, new))


@pytest.mark.parametrize("old, new", HARMLESS.values(), ids=HARMLESS)
def test_no_new_way(project, old, new):
    assert risks(project, old, new) == []


def test_it_takes_a_person_to_migrate_over_one(project):
    project.add("w", workflow(*paid(action("Do", "end")), END, FAIL))
    project.resolve(project.json("start", "w", code=3), "pay")
    project.add("w", workflow(*paid(action("Do", "mail"), mail()), END, FAIL))
    error = project.json("migrate", "r1", code=1)["error"]
    assert error["code"] == "needs-person" and "undoes" in error["message"]
