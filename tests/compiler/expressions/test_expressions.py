"""Expressions compute what Python would, in modules that the usual tools accept."""

import json
import subprocess
import sys

import pytest
from kit import END, FAIL, REPOSITORY, section, workflow

ROW = {"type": "record", "fields": {"name": "str", "size": "int"}}
INPUTS = {
    "n": ("int", 7),
    "x": ("float", 2.5),
    "max": ("int", 3),
    "list": ({"type": "list", "items": "int"}, [3, 1, 2]),
    "str": ("str", "abc"),
    "flag": ("bool", True),
    "size": (["small", "large"], "small"),
    "words": ("list", ["a", "bb", "ccc"]),
    "floats": ({"type": "list", "items": "float"}, [0.5, 1.5]),
    "row": (ROW, {"name": "a", "size": 2}),
    "rows": ({"type": "list", "items": ROW}, [{"name": "a", "size": 2}]),
    "data": ("json", {"a": [1, 2], "b": "c"}),
}
EXPRESSIONS = """\
n + x * 2 - -n % 3
(n + 1) // 2 / 4
max(max, n, x)
min(list) + sum(list) + abs(-x)
sum(floats)
sum(w == 'a' for w in words)
str(n) + str
int('12') + int(x) + float(n)
list + floats
list + [x]
words + [size]
[size] + words
[] + list
[]
[n, x]
[n, 'a', None]
[[1], [2.5], []]
list[::-1][0:2]
str[1:] + words[-1][0]
n if flag else x
list if flag else floats
list if flag else []
[w for w in words if len(w) > 1]
[a * b for a, b in zip(list, floats)]
[pair[0] for pair in zip(words, list)]
zip(words, list)
max(zip(list, words))[1]
[c for w in words for c in w]
[n for n in list] + [n]
[len for len in list if len > 1]
all(r['size'] > 1 for r in rows) and any(list)
row['size'] + 1
{'name': str, 'size': n}
{'a': [n], 'b': {'c': x}}['b']['c']
rows + [{'name': 'b', 'size': 1}]
[k for k in row]
'name' in row and 'z' not in str
data['a'][0] + n
data['b'] is None
data['a'] + list
max(data['a'])
min(data['a'][0], x)
size == 'small' or size in ['large']
'large' if n > 3 else 'small'
1 < n <= 7 != x
not words
n == x
list == floats
x in list
max(list, floats)
max([n, x])
sum([n, x])
[1, 2][0] + {'a': 1, 'b': 'c'}['a']
[r['name'] + '!' for r in [{'name': 'a', 'size': 1}]]
len([]) + sum([])
[a + 1 for a, b in [[1, 'a']]]
list or floats
[cast + 1 for cast in [n, x]]
[{'a': 1}, {'a': 'b'}][0]['a']
[list, floats][0][0] + 1
(list + floats)[0] + 1
'a' 'b' + "it's"
""".splitlines()


def python_result(source):
    """Python's own answer. A value and a function may share a name, so calls are told apart."""
    for function in ("max", "str"):
        source = source.replace(f"{function}(", f"builtin_{function}(")
    names = {name: value for name, (_, value) in INPUTS.items()}
    names |= {"builtin_max": max, "builtin_str": str, "zip": lambda *a: [*zip(*a)]}
    return json.loads(json.dumps(eval(source, names)))


@pytest.fixture
def varied(project):
    values = {f"v{index}": source for index, source in enumerate(EXPRESSIONS)}
    inputs = {
        name: (
            of
            if isinstance(of, dict)
            else {"type": of} if isinstance(of, str) else {"type": "enum", "values": of}
        )
        | {"default": value}
        for name, (of, value) in INPUTS.items()
    }
    inputs["class"] = {"type": "int", "default": 1}
    step = section("Class", "set", with_=values, next="end")
    end = section("End", "finish", with_={"all": f"[{', '.join(values)}]"})
    project.add("a", workflow(step, end, inputs=inputs, outputs={"all": "json"}))
    return project


def test_expressions_compute_what_python_would(varied):
    results = varied.json("start", "a")["outputs"]["all"]
    for source, result in zip(EXPRESSIONS, results, strict=True):
        assert result == python_result(source), source


# Rules of style that an author's expression may break. How to phrase it is the author's choice.
STYLE_RULES = (
    "C416,FURB136,FURB192,PLC0208,PLE0643,PLR0124,PLR0133,PLR1716,RUF007,RUF015,RUF034,RUF046,"
    "SIM201,SIM202,SIM208,SIM210,SIM211,SIM220,SIM221,SIM222,SIM223,SIM401,UP018,UP034"
)


@pytest.mark.parametrize(
    "tool",
    [["ruff", "check", "--ignore-noqa", "--ignore", STYLE_RULES], ["mypy", "--strict"]],
    ids=lambda tool: tool[0],
)
def test_the_module_passes(varied, tool, monkeypatch):
    varied.json("compile")
    monkeypatch.setenv("MYPYPATH", str(REPOSITORY / "runtime"))
    command = [sys.executable, "-m", *tool, "generated"]
    done = subprocess.run(
        command, cwd=varied.root, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_set_reads_old_values_and_branch_takes_the_first(project):
    swap = section("Swap", "set", with_={"a": "b", "b": "a"}, next="pick")
    when = [{"if": "a > b", "goto": "end"}, {"if": "1 // 0 > a", "goto": "fail"}]
    pick = section("Pick", "branch", when=when, otherwise="fail")
    both = {"a": "int", "b": "int"}
    project.add("a", workflow(swap, pick, END, FAIL, inputs=both, outputs=both))
    assert project.json("start", "a", "a=1", "b=2")["outputs"] == {"a": 2, "b": 1}


@pytest.mark.parametrize(
    "source", ["6 // n", "[5, 6][n - 3]", "int(1e308 * (2 - n) * 1.0) * 0 + 6"]
)
def test_an_error_stops_for_a_person(project, source):
    step = section("Divide", "set", with_={"q": source}, next="end")
    project.add("a", workflow(step, END, inputs={"n": "int"}, outputs={"q": "int"}))
    run = project.json("start", "a", "n=0", code=3)
    assert run["stop"]["reason"] == "error"
    assert "divide" in run["stop"]["message"] and source in run["stop"]["message"]
    run = project.resolve(run, "retry", code=3)
    assert project.resolve(run, "retry", "n=2")["outputs"]["q"] in (3, 6)


def test_a_mismatch_names_only_the_type_at_fault(project):
    step = section("Repeat", "set", with_={"q": "'a' * n"}, next="end")
    project.add("a", workflow(step, END, inputs={"n": "int"}))
    assert "`*` can't take str." in project.cli("check").out
