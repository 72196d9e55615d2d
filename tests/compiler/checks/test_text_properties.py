"""Broken text gets diagnostics, and any text comes back from the generated module."""

import json
import re
import tomllib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import END, FAIL, action, gate, script, section, toml, var, workflow
from statemark_compiler.diagnostics import has_errors
from statemark_compiler.emit.layout import with_methods_wrapped
from statemark_compiler.emit.module import module_body
from test_path_properties import checked

TEMPLATES = """\
{% set names = ["one", "two"] %}{% macro item(name) %}- {{ name | upper }}{% endmacro %}
{% for name in names %}{% if loop.first %}{{ item(name) }}{% else %}.{% endif %}{% endfor %}
{% raw %}{{ kept }}{% endraw %} `{{.State}}` {# a remark #} {{ workflows("repair") }}
{{ fetch("ticket", field="log") }} {{ path("a.md", mode="absolute") }}
<!-- a comment -->"""
SAMPLE = workflow(
    action(
        "Plan",
        "count",
        text=TEMPLATES + '\n{{ goto("fail", outputs=[]) }}',
        max_visits=3,
        goto_on_exhausted="fail",
        allow=["unset-value"],
        outputs={
            "size": ["small", "large"],
            "files": {"type": "list", "items": "path", "max": 3},
            "owner": {"type": "record", "fields": {"name": "str"}},
            "gist": {"type": "summary", "of": "ticket"},
            "chosen": {"type": "workflow", "tag": "repair", "scripts": False},
        },
    ),
    section(
        "Count", "set", with_={"total": "len(files) + depth", "rate": 1.5}, next="pick"
    ),
    section(
        "Pick",
        "branch",
        when=[{"if": "size == 'small'", "goto": "each"}],
        otherwise="check",
    ),
    section(
        "Each",
        "call",
        workflow="sample",
        with_={"depth": "depth - 1"},
        for_each={"ticket": "[ticket]"},
        save={"totals": "total"},
        save_failed_to="failures",
        goto_on_success="other",
    ),
    section(
        "Other",
        "call",
        workflow_from="chosen",
        save_error_to="why",
        goto_on_success="ask",
        goto_on_failure="fail",
    ),
    action("Ask", "check", kind="ask_human", outputs={"sure": "bool"}),
    gate(
        "Check",
        "apply",
        {
            "require": "all(len(f) > 1 for f in files)",
            "layer": "validation",
            "message": "Short.",
            "blame": "files",
        },
        code=f"assert {var('size')} != '{var('depth')}'",
        language="python",
        retries=1,
    ),
    script(
        "Apply",
        f'echo "$(cat {var("files")})" $(({var("depth")})) <<EOF\n{var("size")}\nEOF',
        "tell",
        "fail",
        irreversible=True,
        goto_on_code={"3": "end"},
        save_stdout_to="log",
        env={"SIZE": "size"},
        timeout=5,
    ),
    section("Tell", "output", var("log"), next="end"),
    END,
    FAIL,
    "## A note\n\nNo step.",
    start="plan",
    tags=["repair"],
    inputs={
        "ticket": {"type": "ref", "fetch": "tools/show", "pattern": "[a-z]+"},
        "depth": {"type": "int", "default": 1, "min": 0, "help": "How deep."},
    },
    outputs={"total": "int"},
)
CONFIG = re.compile(r"```toml statemark\n(.*?)\n```", re.DOTALL)
WRITERS = {
    "toml": lambda data: "\n".join(f"{toml(key)} = {toml(data[key])}" for key in data),
    "json": lambda data: json.dumps(data, indent=1, ensure_ascii=False),
    "yaml": lambda data: yaml.safe_dump(data, sort_keys=False).rstrip(),
}
ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 10**400, float("inf"), float("nan")),
    *("", " ", "end", "list", "json", "size", "class", "(", "a\nb", "\0", "é", "[]"),
    *([], [[]], [1], ["a", "a"], [{}], {}, {"a": 1}, {"": ""}, {"type": []}),
]
ODD_TEXT = [*"\"'`{}[]()%#\\\n\t\0=:,.-*&!|<$“\xa0\u2028", "{{", "%}", "## ", "```"]


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from slots(data[key])


def sample_in(language, change=lambda blocks: None):
    blocks = [tomllib.loads(each) for each in CONFIG.findall(SAMPLE)]
    change(blocks)
    spelt = map(WRITERS[language], blocks)
    return CONFIG.sub(lambda _: f"```{language} statemark\n{next(spelt)}\n```", SAMPLE)


def mutated(random):
    def change_value(blocks):
        holder, key = random.choice([slot for each in blocks for slot in slots(each)])
        holder[key] = random.choice(ODD_VALUES)

    language = random.choice(list(WRITERS))
    if random.random() < 0.5:
        return sample_in(language, change_value)
    text = sample_in(language)
    for _ in range(random.randint(1, 3)):
        parts = text.splitlines(keepends=True) if random.random() < 0.4 else list(text)
        here, there = random.choices(range(len(parts)), k=2)
        match random.choice(["delete", "duplicate", "swap", "insert"]):
            case "delete":
                del parts[here]
            case "duplicate":
                parts.insert(here, parts[here])
            case "swap":
                parts[here], parts[there] = parts[there], parts[here]
            case "insert":
                parts.insert(here, random.choice(ODD_TEXT))
        text = "".join(parts)
    return text


def imported(code):
    namespace = {"__name__": "sample"}
    exec(compile(code.encode(), "sample.py", "exec"), namespace)  # noqa: S102
    return namespace["MACHINE"].workflow


@pytest.mark.parametrize("language", WRITERS)
def test_the_sample_is_sound_before_it_is_mutated(language):
    document = checked(sample_in(language))
    assert not has_errors(document.diagnostics), document.diagnostics
    assert len(imported(module_body(document.workflow)).steps) == 11


@settings(max_examples=100)
@given(st.randoms(use_true_random=True).map(mutated))
def test_mutated_text_gives_diagnostics_or_a_module(text):
    document = checked(text)
    for each in document.diagnostics:
        assert 1 <= each.place.line <= text.count("\n") + 1 and each.place.column >= 1
        assert each.to_json()["message"]
    if not has_errors(document.diagnostics):
        loaded = imported(module_body(document.workflow))
        assert list(loaded.steps) == list(document.workflow.steps)


AWKWARD = [
    *"\"'\\\n\r\t\f\0 {}#`\x85\xa0\u2028\u202e\ufeff\ue000\U0001f600",
    *('"""', "'''", "\\N{DASH}", "\\u00E9", "\\x", "{{", "{%", "# fmt: off", "e\u0301"),
]
texts = st.lists(
    st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=12
).map("".join)


def quoted(text):
    """A TOML string whose braces Jinja does not see."""
    return '"' + "".join(f"\\U{ord(char):08x}" for char in text) + '"'


@settings(max_examples=60)
@given(texts)
def test_any_text_comes_back_from_the_formatted_module(text):
    # Markdown gives a meaning to how a line starts and ends, and a file holds no NUL.
    lines = "\n".join(f"a{line}z" for line in re.split("[\r\n\0]", text))
    title = " ".join(lines.split())
    declared = {"type": "str", "default": "TEXT", "help": "PADDED"}
    listed = {"type": "list", "default": ["TEXT"]}
    source = workflow(
        action("TITLE", "check", text="LINES", id="ask"),
        gate("Check", "run", {"require": "len(note) > 0", "message": "PADDED"}),
        script("Run", "LINES", allow=["script-syntax", "hidden-failure"]),
        END,
        inputs={"note": declared, "notes": listed},
    ).replace("# Sample", "# TITLE")
    fillings = {
        '"TEXT"': quoted(text),
        '"PADDED"': quoted(f"a{text}z"),
        "TITLE": f"{{% raw %}}{title}{{% endraw %}}",
        "LINES": f"{{% raw %}}{lines}{{% endraw %}}",
    }
    document = checked(re.sub("|".join(fillings), lambda key: fillings[key[0]], source))
    assert document.diagnostics == []

    loaded = imported(with_methods_wrapped(module_body(document.workflow)))
    ask, check, run, _ = loaded.steps.values()
    assert loaded.title == ask.title == title
    assert "".join(list(ask.text)[:-2]) == f"{lines}\n\n- `"
    assert "".join(run.script) == lines
    assert check.rules[0].message == loaded.inputs["note"].help == f"a{text}z"
    assert loaded.inputs["note"].default == text
    assert loaded.inputs["notes"].default == [text]
