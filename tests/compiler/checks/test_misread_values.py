"""A value is never taken for what it isn't: unset for empty, older for new, text for true."""

import subprocess
import sys

import pytest
import statemark as sm
from kit import (
    END,
    FAIL,
    action,
    branch,
    fork,
    gate,
    script,
    section,
    undo,
    var,
    verify,
    workflow,
)
from statemark.testing import simulate

N, DIR, OUT = var("n"), var("dir"), var("out")
VALUES = {"n": "int", "dir": "str"}
# It leads to `use`, with both values or with neither.
MAYBE = (action("Pick", "find", "use"), action("Find", "use", outputs=VALUES))
PRINT = script("Print", "echo false", "use", "use", save_stdout_to="out")
UNSET, IN_EXPRESSION, TEXT = "unset-value", "unset-in-expression", "text-as-condition"


def default(name, spelt):
    return '{{ var("' + name + '", default=' + spelt + ") }}"


def when(condition, text):
    return '{% call when("' + condition + '") %}' + text + "{% endcall %}"


def value(source):
    return '{{ value("' + source + '") }}'


def choose(*conditions, heading="Use", goto="end", otherwise="end", **keys):
    arms = [{"if": each, "goto": goto} for each in conditions]
    return section(heading, "branch", when=arms, otherwise=otherwise, **keys)


def found(project, *sections, **keys):
    project.add("w", workflow(*sections, END, **keys))
    return project.json("check", "w", code=None)["diagnostics"]


def codes(project, *sections, **keys):
    return [each["code"] for each in found(project, *sections, **keys)]


def without_values(project, code=0):
    return project.answer(project.json("start", "w"), "use", code=code)


def with_values(project, code=0):
    finding = project.answer(project.json("start", "w"), "find")
    return project.answer(finding, "use", "n=5", "dir=build", code=code)


PLACES = {
    "text": lambda hole: action("Use", "end", text=hole),
    "script": lambda hole: script("Use", f"ls {hole}"),
    "gate": lambda hole: gate("Use", "end", code=f"ls {hole}"),
    "verify": lambda hole: action("Use", "end", text=verify(f"ls {hole}")),
    "undo": lambda hole: script("Use", "true", text=undo(f"ls {hole}")),
    "poll": lambda hole: section(
        "Use", "wait", code=f"ls {hole}", deadline=9, next="end"
    ),
    "branch": lambda hole: fork(branch("One", text=hole), heading="Use", failed="end"),
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
def test_a_value_that_may_be_unset_needs_a_default(project, place):
    [error] = found(project, *MAYBE, place(DIR))
    assert (error["code"], error["severity"]) == (UNSET, "error")
    assert 'var("dir", default=' in error["hint"]
    assert codes(project, *MAYBE, place(default("dir", '"out"'))) == []
    for misspelt in var("dri"), default("dri", '"out"'):
        [error] = found(project, *MAYBE, place(misspelt))
        assert (error["code"], error["hint"]) == (UNSET, "Did you mean `dir`?")


def test_the_brief_takes_a_default(project):
    for hole, expected in (DIR, [UNSET]), (default("dir", '"here"'), []):
        note = f"## Note\n\nWork in {hole}."
        assert (
            codes(project, note, *MAYBE, action("Use", "end"), brief=True) == expected
        )
    assert "Work in here." in project.cli("start", "w").out


@pytest.mark.parametrize(
    "language, code, unset, is_set",
    [
        ("bash", "echo " + default("dir", '"a  b; $0"'), "a  b; $0", "build"),
        ("bash", 'echo "<' + default("dir", '""') + '>"', "<>", "<build>"),
        ("bash", "echo $((" + default("n", '"1"') + " + 1))", "2", "6"),
        ("bash", "echo " + default("n", '"many"'), "many", "5"),
        ("python3", "print(" + default("n", "0") + " + 1)", "1", "6"),
        ("python3", "print(" + default("n", '"0"') + " + 1)", "1", "6"),
    ],
)
def test_a_script_gets_the_default(project, language, code, unset, is_set):
    use = script("Use", code, "show", "show", language=language, save_stdout_to="out")
    assert codes(project, *MAYBE, use, action("Show", "end", text=OUT)) == []
    assert without_values(project)["text"].split("\n")[0] == unset
    assert with_values(project)["text"].split("\n")[0] == is_set


@pytest.mark.parametrize(
    "use, code",
    [
        (script("Use", "echo $((" + default("n", '"x"') + "))"), "type-mismatch"),
        (script("Use", default("n", '"x"'), language="python3"), "type-mismatch"),
        (action("Use", "end", text=default("n", "[1]")), "type-mismatch"),
        (action("Use", "end", text=default("n", "none")), "bad-template"),
        (action("Use", "end", text=default("n", "undefined")), "bad-template"),
        (action("Use", "end", text=default("n", 'var("dir")')), "runtime-template"),
        (choose("is_set('n')"), "bad-expression"),
        (choose("is_set(m)"), "bad-expression"),
        (choose("all(is_set(x) for x in [1])"), "bad-expression"),
    ],
)
def test_misuse_of_default_and_is_set(project, use, code):
    assert codes(project, *MAYBE, use) == [code]


GUARDED = {
    "is_set(n)": ("false", "true"),
    "is_set(n) and n > 1": ("false", "true"),
    "not is_set(n) or n > 9": ("true", "false"),
    "n if is_set(n) else 0": ("0", "5"),
    "0 if not (is_set(n) and is_set(dir)) else n + len(dir)": ("0", "10"),
    "len([n for _ in [1, 2] if is_set(n)])": ("0", "2"),
}


def test_is_set_guards_a_read(project):
    text = " ".join(map(value, GUARDED)) + when("is_set(dir)", f" {DIR} {value('dir')}")
    assert codes(project, *MAYBE, action("Use", "end", text=text)) == []
    unset, is_set = zip(*GUARDED.values(), strict=True)
    assert without_values(project)["text"].split("\n")[0] == " ".join(unset)
    shown = with_values(project)["text"].split("\n")[0]
    assert shown == " ".join([*is_set, "build", "build"])
    project.json("compile")
    mypy = [sys.executable, "-m", "mypy", "--strict", "generated/w.py"]
    done = subprocess.run(mypy, cwd=project.root, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    "text, code",
    [
        (value("is_set(n) or n > 1"), IN_EXPRESSION),
        (value("n > 1 and is_set(n)"), IN_EXPRESSION),
        (value("0 if is_set(n) else n"), IN_EXPRESSION),
        (value("is_set(dir) and n > 1"), IN_EXPRESSION),
        (when("not is_set(n)", N), UNSET),
        (when("is_set(n) or is_set(dir)", N), UNSET),
        (when("is_set(n)", N) + N, UNSET),
        (
            "{% macro m() %}"
            + N
            + "{% endmacro %}{{ m() }}"
            + when("is_set(n)", "{{ m() }}"),
            UNSET,
        ),
    ],
)
def test_is_set_guards_no_more_than_it_shows(project, text, code):
    assert codes(project, *MAYBE, action("Use", "end", text=text)) == [code]


def test_is_set_guards_the_steps_that_follow(project):
    def check(*sections):
        return codes(project, *MAYBE, *sections)

    then = script("Then", "true", env={"N": "n"})
    assert check(choose("is_set(n)", goto="then"), then) == []
    assert check(choose("is_set(n)", otherwise="then"), then) == [UNSET]
    assert check(choose("not is_set(n)", "n > 1", otherwise="then"), then) == []
    assert check(choose("is_set(n)", "n > 1")) == [IN_EXPRESSION]
    assert check(gate("Use", "then", "is_set(n)", "n > 1", code=f"ls {N}"), then) == []
    first = {"require": "n > 1", "layer": "validation"}
    assert check(gate("Use", "end", "is_set(n)", first)) == [IN_EXPRESSION]
    arm = branch("One", text=N, if_="is_set(n)")
    assert check(fork(arm, heading="Use", failed="end")) == []


def test_the_proof_sees_through_a_default_and_is_set(project):
    act = script("Act", "rm " + default("dir", '"out"'), irreversible=True)
    for rule in "is_set(n)", "is_set(dir)":
        assert codes(project, *MAYBE, gate("Use", "act", rule), act) == [
            "unchecked-value"
        ]
    check = gate("Use", "act", "not is_set(dir) or dir != '/'")
    assert codes(project, *MAYBE, check, act) == []
    run = project.json("start", "w")
    assert codes(project, *MAYBE, check, act.replace('"out"', '"/"')) == []
    refusal = project.json("migrate", run["run"], code=None)["error"]
    assert "the irreversible step `act` has changed" in refusal["message"]


@pytest.mark.parametrize(
    "seen, used, is_flagged",
    [
        ("out", "out", False),
        ("out", "/", True),
        ("", "out", False),
        ("none", "", False),
    ],
)
def test_a_guard_vouches_only_for_the_default_that_it_saw(
    project, seen, used, is_flagged
):
    hole = default("dir", repr(seen))
    act = script("Act", "rm " + default("dir", repr(used)), irreversible=True)
    asking = action("Use", "act", kind="ask_human", text=hole)
    for guard in asking, gate("Use", "act", code=f"test -d {hole}"):
        assert codes(project, *MAYBE, guard, act) == ["unchecked-value"] * is_flagged
    if not is_flagged:
        assert f'rm <dir, or else "{used}">' in project.cli("show", "w").out


def test_text_may_show_what_a_later_step_of_its_loop_sets(project):
    review = action("Review", "use", "end", outputs=VALUES)
    assert codes(project, action("Use", "review", text=DIR), review) == []
    assert codes(project, action("Use", "use", "end", text=N, outputs=VALUES)) == []
    assert codes(project, script("Use", f"ls {DIR}", "review"), review) == [UNSET]
    last = action("Review", "end", outputs=VALUES)
    assert codes(project, action("Use", "use", "review", text=DIR), last) == [UNSET]
    assert codes(project, *MAYBE, action("Use", "pick", "end", text=DIR)) == [UNSET]
    acting = action("Use", "review", text=DIR, irreversible=True)
    asking = action("Ask", "use", kind="ask_human", text=DIR)
    again = action("Review", "ask", "end", outputs=VALUES)
    assert codes(project, asking, acting, again) == [UNSET]


@pytest.mark.parametrize("how", ["step", "settings", "donna"])
def test_a_hole_that_is_allowed_is_empty(project, how):
    keys = {"allow": [UNSET]} if how == "step" else {}
    text = workflow(*MAYBE, script("Use", f'echo "<{DIR}>" > out', **keys), END)
    project.add("w", text.replace(" statemark", " donna") if how == "donna" else text)
    if how == "settings":
        project.write("statemark.toml", f'allow = ["{UNSET}"]')
    severities = [each["severity"] for each in project.json("check")["diagnostics"]]
    assert severities == ["warning"] * (how == "donna")
    assert without_values(project)["status"] == "finished"
    assert project.read("out") == "<>\n"


@pytest.mark.parametrize(
    "use",
    [
        script("Use", f"echo {DIR} > out"),
        script("Use", 'echo "$DIR" > out', env={"DIR": "dir"}),
        gate("Use", "end", code=f"echo {DIR} > out; test -n {DIR}"),
    ],
    ids=["var", "env", "gate"],
)
def test_no_script_starts_with_a_hole_after_a_migration(project, use):
    work = action("Work", "use")
    project.add("w", workflow(work, action("Use", "end"), END))
    run = project.json("start", "w")
    assert codes(project, action("Find", "work", outputs=VALUES), work, use) == []
    run = project.json("migrate", run["run"], person=True)
    run = project.answer(run, "use", code=3)
    assert (run["stop"]["reason"], project.read("out")) == ("error", "")
    assert project.resolve(run, "retry", "dir=build")["status"] == "finished"
    assert project.read("out") == "build\n"


def test_no_undo_starts_with_a_hole(project):
    work = action("Work", "use")
    project.add("w", workflow(work, action("Use", "end"), END))
    run = project.json("start", "w")
    use = script("Use", "true", "fail", text=undo(f"echo {DIR} > out"))
    assert codes(project, action("Find", "work", outputs=VALUES), work, use, FAIL) == []
    run = project.answer(project.json("migrate", run["run"]), "use", code=3)
    assert (run["stop"]["reason"], project.read("out")) == ("undo-failed", "")


def test_no_function_is_called_with_a_hole(project):
    check = gate("Use", "pay", "is_set(n)")
    pay = section("Pay", "function", reads=["n"], goto_on_success="end")
    assert codes(project, *MAYBE, check, pay, allow=["late-detection"]) == []
    paid = []

    class Desk:
        def pay(self, step, *, n):
            paid.append(n)

    run = project.module("w").W().start()
    run.next("use")
    run.resolve("override", by="me")
    run.run(Desk())
    assert (run.status, paid) == ("needs_person", [])
    run.resolve("retry", by="me", n=3)
    run.run(Desk())
    assert (run.status, paid) == ("finished", [3])


ROUTES = {"goto_on_success": "use", "goto_on_failure": "use"}
FAILING = {
    "script": script("Count", "exit 1", "use", "use", outputs={"n": "int"}),
    "code": script(
        "Count", "exit 1", "use", outputs={"n": "int"}, goto_on_code={"1": "use"}
    ),
    "function": section("Count", "function", outputs={"n": "int"}, **ROUTES),
    "call": section("Count", "call", workflow="callee", save={"n": "n"}, **ROUTES),
}
ZERO = {"inputs": {"n": {"type": "int", "default": 0}}}


@pytest.mark.parametrize("kind", FAILING)
def test_a_step_that_fails_leaves_no_older_output(project, kind):
    project.add("callee", workflow(FAIL, outputs={"n": "int"}))
    [error] = found(project, FAILING[kind], choose("n == 0"), **ZERO)
    assert error["code"] == IN_EXPRESSION and "if `count` fails" in error["hint"]
    use = section("Use", "finish", default("n", '"unknown"'))
    project.add("w", workflow(FAILING[kind], use, END, **ZERO))
    fakes = {
        "function": {"functions": {"count": sm.Failed("no")}},
        "call": {},
    }.get(kind, {"scripts": {"count": 1}})
    run = simulate(project.module("w").W, **fakes).run
    assert run.text.endswith("unknown") and "n" not in run.values


def test_neither_a_correction_nor_a_migration_brings_an_older_output_back(project):
    keys = {"outputs": {"n": "int"}, "save_stdout_to": "out"}
    count = script("Count", "echo bad; exit 1", "check", "check", **keys)
    steps = count, gate("Check", "use", "out != 'bad'")
    use = action("Use", "end", text=default("n", '"unknown"'))
    assert codes(project, *steps, use, **ZERO) == []
    run = project.resolve(project.json("start", "w", code=3), "correct", "out=fine")
    assert run["text"].startswith("unknown")
    assert codes(project, *steps, use + "\nNew words.", **ZERO) == []
    assert project.json("migrate", run["run"])["text"].startswith("unknown")


@pytest.mark.parametrize(
    "condition, is_text",
    [
        ("out", True),
        ("not out", True),
        ("len(out) > 0 and out", True),
        ("(1 if out else 2) == 1", True),
        ("all([out, True])", True),
        ("out[:5]", True),
        ("out != ''", False),
        ("(out or 'none') == 'none'", False),
        ("int(out)", False),
    ],
)
def test_text_is_no_condition(project, condition, is_text):
    given = {"inputs": {"out": "str"}}
    shown = action("Use", "end", text=when(condition, "Yes."))
    for use in choose(condition), gate("Use", "end", condition):
        assert codes(project, use, **given) == [TEXT] * is_text
    assert codes(project, PRINT, shown) == [TEXT] * is_text
    assert codes(project, shown, **given) == []


@pytest.mark.parametrize(
    "condition, may_be_text",
    [
        ("data", True),
        ("not data['ok']", True),
        ("'ok' in data and data['ok']", True),
        ("all(each['ok'] for each in data)", True),
        ("loose['ok']", True),
        ("typed['ok']", False),
        ("data['ok'] == True", False),
        ("data is not None and len(data) > 0", False),
    ],
)
def test_json_is_no_condition(project, condition, may_be_text):
    typed = {"type": "record", "fields": {"ok": "bool"}}
    inputs = {"data": "json", "loose": "record", "typed": typed}
    shown = action("Use", "end", text=when(condition, "Yes."))
    for use in choose(condition), gate("Use", "end", condition), shown:
        assert codes(project, use, inputs=inputs) == [TEXT] * may_be_text


def test_a_broken_type_is_not_taken_for_json(project):
    assert codes(project, choose("ok"), inputs={"ok": "boool"}) == ["bad-config"]


@pytest.mark.parametrize("given, way", [("true", "yes"), ('"false"', "no")])
def test_the_comparison_that_the_hint_gives_is_right(project, given, way):
    pick = choose("data == True", goto="yes", otherwise="no")
    ways = action("Yes", "end"), action("No", "end")
    project.add("w", workflow(pick, *ways, END, inputs={"data": "json"}))
    assert project.json("start", "w", f"data={given}")["step"] == way


def test_printed_text_is_followed(project):
    def shows(name):
        return action("Show", "end", text=when(name, "Yes."))

    copy = section("Use", "set", with_={"copy": "out"}, next="show")
    assert codes(project, PRINT, copy, shows("copy")) == [TEXT]
    negation = section("Use", "set", with_={"is_bad": "not out"}, next="end")
    assert codes(project, PRINT, negation) == [TEXT]
    call = {"workflow": "callee", "goto_on_success": "end"}
    project.add("callee", workflow(shows("flag"), END, inputs={"flag": "str"}))
    passing = section("Use", "call", with_={"flag": "out"}, **call)
    assert codes(project, PRINT, passing) == [TEXT]
    printing = script("Print", "echo false", save_stdout_to="out")
    project.add("callee", workflow(printing, END, outputs={"out": "str"}))
    call |= {"goto_on_success": "show", "save": {"got": "out"}}
    assert codes(project, section("Ask", "call", **call), shows("got")) == [TEXT]
    assert codes(project, PRINT, choose("out", allow=[TEXT])) == []


WRITERS = [
    script("Use", f'printf %s "{OUT}" > out'),
    script("Use", 'printf %s "$OUT" > out', env={"OUT": "out"}),
    script("Use", f"open('out', 'w').write({OUT})", language="python3"),
    script("Use", "true", "fail", text=undo(f'printf %s "{OUT}" > out')),
    section("Use", "call", workflow="callee", with_={"out": "out"}, **ROUTES).replace(
        '"use"', '"end"'
    ),
]


@pytest.mark.parametrize(
    "use", WRITERS, ids=["quotes", "env", "python", "undo", "call"]
)
@pytest.mark.parametrize(
    "printed, got", [(r"main\n", "main"), (r"main\r\n", "main"), (r"a\nb\n", "a\nb\n")]
)
def test_a_saved_line_loses_its_end_and_a_longer_text_does_not(
    project, use, printed, got
):
    project.add("callee", workflow(WRITERS[0], END, inputs={"out": "str"}))
    saving = script("Print", f"printf '{printed}'", "use", save_stdout_to="out")
    project.add("w", workflow(saving, use, END, FAIL))
    project.json("start", "w", code=None)
    assert (project.root / "out").read_bytes().decode() == got


def test_an_allow_that_lifts_nothing_is_a_warning(project):
    project.write("statemark.toml", '\nallow = ["older-value", "unknown-target"]')
    diagnostics = found(project, action("Use", "end", allow=["no-exti"]))
    assert {(x["code"], x["severity"]) for x in diagnostics} == {
        ("unknown-allow", "warning")
    }
    assert [(x["file"], x["line"]) for x in diagnostics[:2]] == [
        ("statemark.toml", 2)
    ] * 2
    assert "Did you mean `no-exit`?" in [each["hint"] for each in diagnostics[2:]]
    assert "unknown-target" in codes(project, action("Use", "nowhere"))


@pytest.mark.parametrize(
    "items, rule, is_text",
    [
        ("str", "all(oks)", True),
        ("str", "not any(oks[1:])", True),
        ("str", "all(x == 'true' for x in oks)", False),
        ("bool", "all(oks)", False),
    ],
)
def test_the_items_of_a_list_as_conditions(project, items, rule, is_text):
    inputs = {"oks": {"type": "list", "items": items}}
    project.add("w", workflow(gate("Check", "end", rule), END, inputs=inputs))
    assert [code for code, _ in project.findings()] == ["text-as-condition"] * is_text
