"""What the checks make of a `verify`, the brief, `value` and `when`."""

import pytest
from kit import END, FAIL, action, gate, script, section, var, verify, workflow

N = {"n": "int"}
RECORD = {"r": {"type": "record", "fields": {"a": "int", "b": "int"}}}
POSITIVE = verify(f"test {var('n')} -gt 0")
ACT = script("Act", f"echo {var('n')}", irreversible=True)
READY = gate("Ready", "send", code="true")
SAY = script("Say", "echo no", "work", "work", save_stdout_to="out")


def when(condition, text="Yes."):
    return f'{{% call when("{condition}") %}}{text}{{% endcall %}}'


def value(expression):
    return f'{{{{ value("{expression}") }}}}'


def work(text, *targets, **keys):
    return action("Work", *targets or ["end"], text=text, **keys)


def send(text="Send."):
    return action("Send", "end", text=text, irreversible=True)


def briefed(brief, *steps, **keys):
    return workflow(*steps, END, brief=True, **keys).replace("A sample.", brief)


def asked(text):
    act = script("Act", f"echo {var('r')}", irreversible=True)
    return workflow(work(text, "act", kind="ask_human"), act, END, inputs=RECORD)


# Each with its codes, and a part of the line of the first.
CASES = {
    "a verify guards": (workflow(work(POSITIVE, "act", outputs=N), ACT, END), ""),
    "its text checks nothing": (
        workflow(work(f"{var('n')}\n\n{verify('true')}", "act"), ACT, END, inputs=N),
        "unchecked-value: echo",
    ),
    "a choice that it leaves out": (
        workflow(
            work(POSITIVE, "act", "end", outputs=N, verify_on=["end"]),
            script("Act", "true", irreversible=True),
            END,
        ),
        "ungated-irreversible: ## Act",
    ),
    "a whole value is seen": (asked(value("r")), ""),
    "a field is not": (asked(value("r['a']")), "unchecked-value: echo"),
    "nor is a condition": (asked(when("r['a'] > 0")), "unchecked-value: echo"),
    "nor what it hides": (asked(when("r['a'] > 0", var("r"))), "unchecked-value: echo"),
    "acting on a value": (
        workflow(READY, send(value("n + 1")), END, inputs=N),
        "unchecked-value: n + 1",
    ),
    "acting on a condition": (
        workflow(READY, send(when("n > 1")), END, inputs=N),
        "unchecked-value: n > 1",
    ),
    "acting on the brief": (
        briefed(f"Pay {var('n')}.", READY, send(), inputs=N),
        "unchecked-value: Pay",
    ),
    "a checked brief": (
        briefed(var("n"), gate("Ready", "send", "n > 0"), send(), inputs=N),
        "",
    ),
    "a script has no brief": (
        briefed(var("n"), READY, script("Send", "true", irreversible=True), inputs=N),
        "",
    ),
    "unset in the brief": (
        briefed(f"Mind {var('n')}.", work("Work.", outputs=N)),
        "unset-value: Mind",
    ),
    "unset in a verify": (workflow(work(POSITIVE), END), "unset-value: -gt"),
    "unset by one choice": (
        workflow(
            section(
                "Work",
                "request_action",
                '{{ goto("end", outputs=[]) }}\n\n' + POSITIVE,
                outputs=N,
            ),
            END,
        ),
        "unset-value: -gt",
    ),
    "an older value": (
        workflow(
            script("Count", "false", "work", "work", outputs=N),
            work(POSITIVE),
            END,
            inputs=N,
        ),
        "unset-value: -gt",
    ),
    "it stops at a failure": (workflow(work(verify("test -e a\nls | wc")), END), ""),
    "a hidden failure": (
        workflow(work(verify("# Both.\ngrep x a || echo no\ntest -e b")), END),
        "hidden-failure: grep",
    ),
    "one under its own #!": (
        workflow(work(verify("#!/bin/sh\nls a | wc\ntest -e b")), END),
        "hidden-failure: ls a",
    ),
    "an idle value": (
        workflow(work(verify(f"test -e a\n# {var('n')}"), outputs=N), END),
        "idle-value: # {{",
    ),
    "a value as code": (
        workflow(work(verify(f"eval ls {var('c')}"), outputs={"c": "str"}), END),
        "value-as-code: eval",
    ),
    "late detection": (
        workflow(
            work(POSITIVE, "use", outputs=N | {"m": "int"}),
            action("Use", "end", text=f"{var('n')}\nand {var('m')}"),
            END,
        ),
        "late-detection: and",
    ),
    "none for a verify of no values": (
        workflow(
            work(verify("test -e a"), "use", outputs=N),
            action("Use", "end", text=var("n")),
            END,
        ),
        "",
    ),
    "text as a condition": (
        workflow(SAY, work(when("out")), END),
        "text-as-condition: when(",
    ),
    "a path as a condition": (
        workflow(work(when("p")), END, inputs={"p": "path"}),
        "type-mismatch: when(",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_diagnostics(project, name):
    text, expected = CASES[name]
    project.add("w", text)
    code, _, part = expected.partition(": ")
    found = project.findings()
    assert [each for each, _ in found] == [code] * bool(code)
    assert all(part in text.splitlines()[line - 1] for _, line in found)


def test_a_field_of_a_record_gets_a_hint_that_works(project):
    project.add("w", workflow(work(var("r.a")), END, inputs=RECORD))
    (found,) = project.json("check", code=None)["diagnostics"]
    assert """value("r['a']")""" in found["hint"]
    project.add("w", workflow(work(value("r['a']")), END, inputs=RECORD))
    assert project.findings() == []


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([work(POSITIVE, outputs=N)], "checks `n` at most 1 step later."),
        ([work(POSITIVE, "end", "fail", outputs=N), FAIL], "unless the run ends"),
        (
            [
                work("", "a", outputs=N),
                action("A", "b"),
                action("B", "end", text=POSITIVE),
            ],
            "checks `n` at most 2 steps later.",
        ),
        (
            [
                work("", "a", outputs=N),
                action("A", "end", text=f"{var('n')}\n\n{verify('ls')}"),
            ],
            "No gate checks `n`.",
        ),
    ],
)
def test_the_worst_lag(project, steps, words):
    project.add("w", workflow(*steps, END))
    assert words in project.cli("show", "w").out
