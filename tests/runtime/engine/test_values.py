"""Values against their declarations, from the command line and from scripts."""

import json

import pytest
from kit import END, FAIL, action, script, section, var, workflow
from statemark.runner import patterns

POINT = {"type": "record", "fields": {"x": "float", "y": {"type": "int", "default": 0}}}
SMALL = {"type": "int", "min": 1, "max": 3}
CODE = {"type": "str", "pattern": "[A-Z]+"}
CODES = {"type": "list", "items": CODE, "min": 1, "max": 2}


def echo(project, declared):
    project.write("docs/a b.txt", "A")
    project.add("a", workflow(END, inputs={"v": declared}, outputs={"v": declared}))


@pytest.mark.parametrize(
    ("declared", "text", "value"),
    [
        ("str", " a=b\n", " a=b\n"),
        ("str", "@@me", "@me"),
        ("str", "@/docs", "@/docs"),
        ("str", "@docs/a b.txt", "A"),
        ("float", "2", 2.0),
        ("bool", "False", False),
        (["V", "W"], "V", "V"),
        (SMALL, "3", 3),
        (CODES, '["A", "BC"]', ["A", "BC"]),
        (POINT, '{"x": 1}', {"x": 1.0, "y": 0}),
        ("json", "null", None),
        ("path", "@/docs/../docs/a b.txt", "docs/a b.txt"),
        ({"type": "list", "items": "path"}, '["./docs/"]', ["docs"]),
        ({"type": "json", "default": {"a": [1]}}, None, {"a": [1]}),
        ({"type": "float", "default": 0}, None, 0.0),
    ],
)
def test_a_value_arrives(project, declared, text, value):
    echo(project, declared)
    run = project.json("start", "a", *([] if text is None else [f"v={text}"]))
    assert repr(run["outputs"]["v"]) == repr(value)


@pytest.mark.parametrize(
    ("declared", "texts"),
    [
        ("str", ["a\udcff", "@missing", "@docs", "@"]),
        (SMALL, ["0", "4", "1.5", "", "9" * 5000]),
        ("float", ["nan", "inf", "1e999"]),
        ("bool", ["maybe"]),
        (["a", "b"], ["A"]),
        (CODES, ["[]", '["A", "B", "C"]', '["A\\n"]', "[1]", "A"]),
        (POINT, ["{}", '{"x": true}', '{"x": 1, "z": 1}', '{"x": 1, "y": 1.5}']),
        ("json", ["[NaN]", '{"\\ud800": 1}', "[" * 101 + "]" * 101, "[" * 99999]),
        ("path", ["..", "missing", "", "a" * 5000]),
    ],
)
def test_a_value_is_refused(project, declared, texts):
    echo(project, declared)
    for text in texts:
        error = project.json("start", "a", f"v={text}", code=1)["error"]
        assert error["code"] == "bad-value" and "`v" in error["message"], text[:20]
        assert len(error["message"]) < 400


def test_a_slow_pattern_is_cut_off(project, monkeypatch):
    monkeypatch.setattr(patterns, "PATTERN_SECONDS", 0.05)
    echo(project, {"type": "str", "pattern": "(a+)+"})
    refusal = project.json("start", "a", f"v={'a' * 50}b", code=1)
    assert "took over" in refusal["error"]["message"]


def test_a_refused_answer_keeps_its_ticket(project):
    ask = action("Ask", "end", outputs={"n": SMALL})
    project.add("a", workflow(ask, END, outputs={"n": "int"}))
    run = project.json("start", "a")
    for values in (["n=N"], [], ["n=1", "m=1"], ["n=1", "n=2"]):
        assert (
            project.answer(run, "end", *values, code=1)["error"]["code"] == "bad-value"
        )
    done = project.json("next", run["ticket"], "end", "n=@-", stdin="2\n")
    assert done["outputs"] == {"n": 2}


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("n=2\ns=a=b\n", {"n": 2, "s": "a=b"}),
        ("n=2\r\ns=a\r\n", {"n": 2, "s": "a"}),
        ('\ufeff{"n": 2}', {"n": 2, "s": "none"}),
        ('{"n": "2"}', None),
        ('{"n": 2, "\\ud800": 1}', None),
        ("n=9", None),
        ("", None),
    ],
)
def test_script_outputs(project, written, expected):
    project.write("written", written)
    outputs = {"n": SMALL, "s": {"type": "str", "default": "none"}}
    step = script(
        "Run",
        'cat written > "$STATEMARK_OUTPUT"',
        outputs=outputs,
        goto_on_code={"65": "fail"},
        failed="fail",
    )
    project.add("a", workflow(step, END, FAIL, outputs=outputs))
    run = project.json("start", "a", code=0 if expected else 4)
    assert run["outputs"] == expected if expected else "exit 65" in json.dumps(run)


def test_env_and_saved_output(project):
    step = script(
        "Run",
        r"""printf '%s\r\n\377\r\n' "$WORDS" """,
        ok="count",
        failed="fail",
        env={"WORDS": "words"},
        save_stdout_to="out",
    )
    count = section("Count", "set", with_={"copy": "out", "n": "len(out)"}, next="end")
    end = section("End", "finish", var("n"))
    outputs = {"copy": "str"}
    project.add(
        "a", workflow(step, count, end, FAIL, inputs={"words": "str"}, outputs=outputs)
    )
    run = project.json("start", "a", "words=$(x)")
    assert (run["outputs"], run["text"]) == ({"copy": "$(x)\n\ufffd"}, "6")
    assert project.json("get", run["run"], "out")["value"] == "$(x)\n\ufffd\n"


def test_the_limits_of_an_output_hold_however_it_was_set(project):
    ask = action("Ask", "end", outputs={"n": "int"})
    project.add("a", workflow(ask, END, outputs={"n": SMALL}))
    run = project.answer(project.json("start", "a"), "end", "n=4", code=3)
    assert "at most 3" in run["stop"]["message"]


def test_a_placeholder_is_no_answer(project):
    project.add("a", workflow(action("Ask", "end", outputs={"note": "str"}), END))
    run = project.json("start", "a")
    error = project.answer(
        run, "end", run["choices"][0]["command"].split()[-1], code=1
    )["error"]
    assert "placeholder" in error["message"]
