"""A gate that checks less than it seems to gets a warning, and a sound one gets none."""

import random
import subprocess

import pytest
from kit import END, action, config, script, var, workflow
from statemark_compiler.checks import check
from statemark_compiler.read.workflow import read_workflow

N = var("n")
INPUTS = {"n": "int", "db": "str", "xs": {"type": "list", "items": "int"}}
RULED = {"rules": [{"require": "n > 0"}]}


def fence(code, info="bash statemark script"):
    return f"```{info}\n{code}\n```"


def indented(text, prefix="    "):
    return "\n".join(prefix + line for line in text.split("\n"))


def gated(text, *later, **keys):
    step = f"## Check\n{config(kind='gate', next='act' if later else 'end', **keys)}"
    return workflow(f"{step}\n\n{text}", *later, END, inputs=INPUTS)


def findings(text):
    """Each diagnostic's code, and the line that it points at."""
    document = read_workflow("w", "w.md", lambda _: text)
    check(document, lambda _: None)
    lines = text.split("\n")
    assert all(each.hint for each in document.diagnostics)
    return [(each.code, lines[each.place.line - 1]) for each in document.diagnostics]


SCRIPT = fence("exit 1")


@pytest.mark.parametrize(
    "text", [f"```text\nopen\n\n{SCRIPT}", SCRIPT.replace("`", "'")]
)
def test_a_fence_that_was_mistyped(text):
    [(code, line)] = findings(gated(text, **RULED))
    assert code == "dropped-fence" and line.endswith("bash statemark script")


@pytest.mark.parametrize(
    "text",
    [
        f"<details>\n{SCRIPT}\n</details>",
        f"<!-- why -->\n<div>\n{SCRIPT}\n</div>",
        indented(SCRIPT),
        "```bash statemark script exit 1```",
        fence("exit 1", "python3"),
        indented(SCRIPT, "\t"),
        f"Run:\n{indented(SCRIPT)}",
        f"- Run:\n\n{indented(SCRIPT, ' ' * 8)}",
        indented(SCRIPT, ">     "),
        "``bash statemark script\nexit 1\n``",
        *(
            fence("exit 1", info)
            for info in (
                *("bash statmark script", "bash script", "bash statemark-script"),
                *("bash", "SH", "python", "statemark", "node state mark script"),
            )
        ),
        fence('[[rules]]\nrequire = "n < 9"', "toml"),
        indented(config(rules=[{"require": "n < 9"}])),
    ],
)
def test_a_dropped_fence(text):
    opening = next(line for line in text.split("\n") if "``" in line)
    assert findings(gated(text, **RULED)) == [("dropped-fence", opening)]
    assert findings(gated(text, **RULED, allow=["dropped-fence"])) == []


@pytest.mark.parametrize(
    "block",
    [
        fence('kind = "output"', "toml statmark"),
        indented(config(kind="gate")),
        f"<details>\n{config(kind='gate')}\n</details>",
    ],
)
def test_a_step_that_became_a_note(block):
    [(code, line)] = findings(workflow(f"## Check\n\n{block}", END))
    assert code == "dropped-fence" and "```toml" in line


@pytest.mark.parametrize(
    "text",
    [
        f"````markdown\n{SCRIPT}\n````",
        f"<details>\n````\n{SCRIPT}\n````\n</details>",
        f"<!--\n{SCRIPT}\n\n{SCRIPT}\n-->",
        f"<details>\n\n{SCRIPT}\n\n</details>",
        indented(SCRIPT, "> "),
        f"- Run:\n\n{indented(SCRIPT, '  ')}",
        "Mark it ```bash statemark script``` or ``bash statemark script``.",
        fence("exit 1", "text"),
        fence("{}", "javascript"),
        fence("make", 'bash title="script"') + "\n" + SCRIPT,
    ],
)
def test_a_fence_that_runs_or_is_shown_on_purpose(text):
    assert findings(gated(text, **RULED)) == []


@pytest.mark.parametrize(
    "text",
    [fence("make", "bash script"), indented(SCRIPT), indented(config(kind="gate"))],
)
def test_example_code_for_an_agent(text):
    assert (
        findings(workflow(action("Work", "end", text=f"As in:\n\n{text}"), END)) == []
    )


ACT = script("Act", f"deploy {N}", irreversible=True)


@pytest.mark.parametrize(
    "language, code, is_idle",
    [
        ("bash", f"# check {N}\ntrue", True),
        ("bash", f"check # {N}", True),
        ("bash", f"x={N}\ncheck", True),
        ("bash", f'x={N}\ncheck || {{ echo "bad $x" >&2; exit 1; }}', True),
        ("bash", f"echo {N}", True),
        ("bash", f"check '#' a#{N}", False),
        ("bash", f"check <<E\n# {N} $HOME\nE", False),
        ("bash", f"x={N}; y=$x\n(( y > 0 ))", False),
        ("bash", f"X={N} check", False),
        ("bash", f"export X={N}\ncheck", False),
        ("bash", f"echo {N} | grep -q 1", False),
        ("bash", f"echo {N} > file\ncheck file", False),
        ("bash", f'test "$(echo {N})" = 1', False),
        ("bash", f"case {N} in 1) exit 1;; esac", False),
        ("bash", f"readonly X={N}\ncheck", True),
        ("bash", f"declare -x X={N}\ncheck", False),
        ("bash", f"f() {{ local x={N}; check $x; }}\nf", False),
        ("bash", f"x={N}\n[ x != 0 ]", True),
        ("bash", f"x={N}\n[[ x -gt 0 ]]", False),
        ("bash", f"x={N}\n(( x != 0 ))", False),
        ("bash", f"[ {N} != 0 ]", False),
        ("bash", f"if [ {N} = 0 ]; then echo no >&2; fi\ncheck", True),
        ("bash", f"if ! one {N}; then echo no; fi\ncheck", True),
        ("bash", f"case {N} in 1) ;; *) echo no;; esac\ncheck", True),
        ("bash", f"if [ {N} = 0 ]; then bad=1; fi\nexit $bad", False),
        ("bash", f"if [ {N} = 0 ]; then [ -f a ]; fi", False),
        ("bash", f"if [ {N} = 0 ]; then echo no > f; fi\ncheck f", False),
        ("bash", f"if [ {N} = 0 ]; then echo zero; fi\ncheck {N}", False),
        ("python", f"n: int = {N}", True),
        ("python", f"logging.info('%s', {N})", True),
        ("python", f"n = {N}\nif n in (0, 1):\n    print('no')", True),
        ("python", f"n = {N}\nif n == 0:\n    print('no')\n    exit(1)", False),
        ("python", f"n = {N}\ndef main():\n    assert n", True),
        ("python", f"n = {N}\ndef main():\n    assert n\nmain()", False),
        ("python", f"# {N}\npass", True),
        ("python", f'"""Check {N}."""', True),
        ("python", f"n = {N}\nprint(f'{{n}}')", True),
        ("python", f"n = {N}\nassert n > 0", False),
        ("python", f"assert '# {N}' != '# 1'", False),
        ("python", f"n = int('{N}')", False),
    ],
)
def test_a_value_that_a_script_only_mentions(language, code, is_idle):
    text = gated(fence(code, f"{language} statemark script"), ACT)
    assert findings(text) == [("idle-value", code.split("\n")[0])] * is_idle


@pytest.mark.parametrize(
    "language, code, is_idle",
    [
        ("bash", "test -d src", True),
        ("bash", "test -d src # $N", True),
        ("bash", 'test "$N" -gt 0', False),
        ("bash", ': "${N:?}"', False),
        ("bash", "tools/check", False),
        ("python", "import os\nassert os.environ['M']", True),
        ("python", "import os\nassert os.environ['N']", False),
        ("python", "import subprocess\nsubprocess.run('x', check=True)", False),
    ],
)
def test_a_value_in_the_environment(language, code, is_idle):
    text = gated(fence(code, f"{language} statemark script"), ACT, env={"N": "n"})
    assert [code for code, _ in findings(text)] == ["idle-value"] * is_idle


def test_a_mention_that_stands_in_for_no_check():
    assert findings(gated(fence(f"check # {N}"), ACT, **RULED)) == []
    assert findings(gated(fence(f"echo {N}\ncheck"))) == []


CONSTANT = """db != ('a' or 'b'); db not in ['a' or 'b']
True; False; 1 < 2; len('a') > 0; n == n; n >= n; n > 0 or True
db == 'a' or 'b'; [x > 0 for x in xs]; db != 'a' or db != 'b'; n > 0 or n < 9
n > 9 and n < 0; len(xs) >= 0; n > 0 and (db == 'a' or 'b'); n in xs or n not in xs
all(x > 0 or True for x in xs); all(True for x in xs); not (n > 0 and False); [n > 0]"""
VARYING = """n > 0; n; xs; 0 < n < 1000; n < 0 or n > 9; db == 'a' or db == 'b'; db != ''
db != 'a' and db != 'b'; all(x > 0 for x in xs); any(x == n for x in xs); len(xs) > 0
[x for x in xs if x > 0]; db in ['a', 'b']; 'a' in db; db in 'abc'; n > 0 and True
n > 0 if db == 'a' else True; n == len(xs); db < 'b'; n > 0 or False
any(True for x in xs); len(xs) >= 0 and len(xs) < 9; is_set(n); n > 0 or len(xs) < 9"""


@pytest.mark.parametrize("rules, count", [(CONSTANT, 1), (VARYING, 0)])
def test_constant_rules(rules, count):
    for rule in rules.replace("\n", "; ").split("; "):
        found = findings(gated("", rules=[{"require": rule}]))
        assert [code for code, _ in found] == ["constant-rule"] * count, rule


# `one` is the check whose failure is hidden.
HIDING = [
    "trap 'echo failed >&2' ERR\none\ntwo",
    "one || cat log\ntwo",
    "one || echo bad | tee log\ntwo",
    "[ $one=a ]",
    f"[ {N}=one ]",
    'if [[ "$one"!="a" ]]; then exit 1; fi',
    "one\ntwo",
    "one; two",
    "one\nexit 0",
    "one\necho $?",
    "one | tee log",
    "set -e\none 2>&1 | tail -5",
    "set -o pipefail\none | tee log\ntwo",
    "set -e\none || true",
    "one && echo good || echo bad",
    "one || { echo bad; exit; }",
    "one || (echo bad; exit 1)\ntwo",
    "one &\nwait",
    "for f in a b; do\n  one $f\ndone",
    "set -e\n! one\ntwo",
    "set -e\none && two\nthree",
    "set -e\nset +e\none\ntwo",
    "set -e\nall() {\n  one\n  two\n}\nall || exit",
    "cat a | sort | one # why\ntwo > log",
    "one\n\\two",
    "# set -e\none\ntwo",
    "one <<E\nx\nE\ntwo",
    "if ! one; then echo bad; fi",
    "one\ntwo && exit 0\nexit 1",
    "case $1 in\na) one;;\nesac\ntwo",
    "ls | while read f; do one || exit 1; done\ntwo",
    "{% if true %}\n\n{% endif %}one\ntwo",
]
SOUND = [
    "set -e\ngrep -q DROP plan && { echo bad; false; }\ntwo",
    'die() { echo "$1"; exit "${2:-1}"; }\nif ! one; then explain; die a; fi',
    "if ! one; then explain; exit -1; fi",
    "trap 'echo failed; exit 1' ERR\none\ntwo",
    '[ "$a" = b=c ] && [ "${a:=b}" ] && [ "$(one --a=b)" ]',
    "true",
    "exit 0",
    "set -e\none\ntwo\nexit 0",
    "set -o errexit\none\ntwo",
    "set -euo pipefail\none | tee log\ntwo",
    "#!/bin/bash -e\none\ntwo",
    "#!/usr/bin/env -S bash -e -o pipefail\none | cat\ntwo",
    "trap 'exit 1' ERR\none\ntwo",
    "one || exit\ntwo",
    "one >log 2>&1 || { cat log; explain; exit 65; }\ntwo",
    "one &&\n  two > log &&\n  three",
    "one || two",
    "if a; then\n  cat x | sort | one\nelse\n  echo no 1>&2\n  exit 1\nfi",
    "if ! one; then explain; exit 1; fi\ntwo",
    "if a; then one; elif b; then two; else three; fi",
    "x=$(one)\nexport Y=1\necho hi\nmkdir -p out\n((i++))\ntwo # last\n# end",
    'echo "$x" | grep -q y',
    "one | sort | grep -q y",
    "one\nstatus=$?\nrm -f tmp\nexit $status",
    "one\nif [ $? -ne 0 ]; then exit 1; fi",
    "one | tee log\nexit ${PIPESTATUS[0]}",
    "bad=0\nfor f in a b; do one $f || bad=1; done\nexit $bad",
    "grep -q DROP plan && exit 1\ntwo",
    "[ -f plan ] || exit 0\ntwo",
    "[ -f .env ] && . ./.env\ntwo",
    'die() { echo "$1"; exit 1; }\none || die a\ntwo && die b\nthree',
    "set -e\nrm tmp || true\n! one",
    "one &\npid=$!\ntwo || exit\nwait $pid",
    "for i in 1 2; do one && exit 0; sleep 1; done\nexit 1",
    "until one; do sleep 1; done\ntwo",
    "one <<E || exit\nx\nE\ntwo",
    "cat <<E | one\nx\nE",
    "exec 2>&1\nexec one",
    "f() { f; }\nf",
]


@pytest.mark.parametrize("code", HIDING)
def test_a_hidden_failure(code):
    [(found, line)] = findings(gated(fence(code)))
    assert found == "hidden-failure" and "one" in line.replace("done", "")
    assert findings(gated(fence(code), allow=["hidden-failure"])) == []


@pytest.mark.parametrize("code", SOUND)
def test_a_script_that_hides_nothing(code):
    assert findings(gated(fence(code))) == []


@pytest.mark.parametrize(
    "code, is_hidden",
    [
        ("subprocess.run(['one'])", True),
        ("os.system('one')", True),
        ("assert (a > 0, 'why')", True),
        ("a > 0", True),
        ("def main():\n    return 1 < a\nmain()", True),
        ("def main():\n    if a: return 1\nmain()", True),
        ("def main():\n    if a: return 1\nsys.exit(main())", False),
        ("def main():\n    assert a\n    return 0\nmain()", False),
        ("subprocess.run(['one'], check=True)", False),
        ("subprocess.run(['one']).check_returncode()", False),
        ("assert (a > 0), 'why'", False),
    ],
)
def test_a_result_that_python_drops(code, is_hidden):
    found = findings(gated(fence(code, "python statemark script")))
    assert found == [("hidden-failure", code.split("\n")[-1])] * is_hidden


def test_only_a_gate_is_held_to_it():
    assert findings(workflow(script("Run", "one\ntwo"), END)) == []


SIMPLE = [
    *("CHECK", "CHECK", "CHECK > /dev/null", "CHECK || exit", "CHECK || true"),
    *(
        "CHECK | cat",
        "CHECK | cat | cat",
        "! INVERTED",
        "CHECK &&\nCHECK",
        "echo hi",
        "x=1",
    ),
    *("CHECK || { echo no; exit 1; }", "if ! CHECK; then exit 1; fi"),
]
COMPOUND = [
    *("{\nBODY\n}", "(\nBODY\n)", "(\nBODY\n) || exit", "{\nBODY\n} | cat"),
    *("if true; then\nBODY\nfi", "for lap in 1 2; do\nBODY\ndone"),
    "NAME() {\nBODY\n}\nNAME",
]
# The check whose number is in $FAILING fails, once.
STAND_INS = """check() { [ $1 != $FAILING ] || [ -e $1.ran ] || { : > $1.ran; return 1; }; }
inverted() { ! check $1; }
"""


def random_body(rng, depth):
    return "\n".join(
        (
            rng.choice(COMPOUND)
            .replace("NAME", f"f{rng.getrandbits(32)}")
            .replace("BODY", random_body(rng, depth - 1))
            if depth and rng.random() < 0.4
            else rng.choice(SIMPLE)
        )
        for _ in range(rng.randint(1, 2))
    )


@pytest.mark.parametrize("seed", range(150))
def test_the_warning_agrees_with_bash(tmp_path, seed):
    rng = random.Random(seed)
    options = rng.choice(["", "set -e\n", "set -o pipefail\n", "set -eo pipefail\n"])
    lines = (options + random_body(rng, 2)).split("\n")
    checks = [n for n, line in enumerate(lines) if "CHECK" in line or "INVER" in line]
    code = "\n".join(
        line.replace("CHECK", f"check {n}").replace("INVERTED", f"inverted {n}")
        for n, line in enumerate(lines)
    )

    def passes(failing):
        command = ["bash", "-c", f"FAILING={failing}\n{STAND_INS}{code}"]
        return subprocess.call(command, cwd=tmp_path, stdout=subprocess.DEVNULL) == 0

    assert passes(-1), code
    hidden = {code.split("\n")[n] for n in checks if passes(n)}
    assert {line for _, line in findings(gated(fence(code)))} == hidden, code
