"""A gate that checks less than it seems to gets a warning, and a sound one gets none."""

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
    found = [each for each in findings(text) if each[0] != "hidden-failure"]
    assert found == [("idle-value", code.split("\n")[0])] * is_idle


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
        ("from subprocess import run\nrun(['one'])", True),
        ("text = subprocess.run(['one'], stdout=-1).stdout", True),
        ("done = subprocess.run(['one'])", True),
        ("text = os.popen('one').read()", True),
        ("done = subprocess.run(['one'])\nexit(done.returncode)", False),
        ("subprocess.run(['one'], check=False)", False),
        ("subprocess.run(['one'], check=True)", False),
        ("subprocess.run(['one']).check_returncode()", False),
        ("assert (a > 0), 'why'", False),
    ],
)
def test_a_result_that_python_drops(code, is_hidden):
    found = findings(gated(fence(code, "python statemark script")))
    assert found == [("hidden-failure", code.split("\n")[-1])] * is_hidden
