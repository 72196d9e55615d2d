"""A shell script stops at its first failure or does not compile, as the real shells show."""

import os
import random
import re
import shutil
import subprocess

import pytest
from kit import END, config, script, var, workflow
from statemark_compiler.checks import check
from statemark_compiler.read.workflow import read_workflow

SHELLS = ["bash", "sh", "zsh", "ksh", "mksh"]
# More seeds, and another bash first in the PATH, make a longer trial.
SEEDS = range(int(os.environ.get("SHELL_SEEDS", "5")))


def compiled(code, kind="run_script", language="bash", marker="statemark", **keys):
    ways = {"goto_on_success": "end", "goto_on_failure": "end"}
    keys |= ways if kind == "run_script" else {"next": "end"}
    fence = f"```{language} {marker} script\n{{% raw %}}{code}{{% endraw %}}\n```"
    text = workflow(f"## Run\n{config(kind=kind, **keys)}\n\n{fence}", END)
    document = read_workflow("w", "w.md", lambda _: text)
    check(document, lambda _: None)
    typed = document.workflow.steps["run"].script
    return "".join(typed.runs_as or typed), [each.code for each in document.diagnostics]


def run(folder, code, shell="bash", **env):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    (folder / "script").write_text(code + "\n")
    for file in folder.glob("out.*"):
        file.unlink()
    env |= {
        "PATH": f"{folder}:{os.environ['PATH']}",
        "STATEMARK_OUTPUT": f"{folder}/out",
    }
    done = subprocess.run(
        [shell, "script"],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    return done.returncode, done.stdout, done.stderr


# Each ¤ becomes a command that prints a line, and fails if its number is in $FAILING.
LINES = [
    *("¤", "¤ > /dev/null", "¤ || exit", "¤ && ¤", "¤ && ¤ && ¤", "[ -d . ] && ¤ && ¤"),
    *("¤ | cat", "¤ | sed s/a/b/ | cat", "v=$(¤); echo $v", "v=$(¤; ¤)", "v=`¤`"),
    *('echo "a=$(¤)"', "echo `¤` $(¤ && ¤)", 'export V="$(¤)"', "a=$(¤) b=$(¤)"),
    *('echo "$(echo "$(¤)")"', 'echo "${absent:-$(¤)}" ${PWD:-$(exit 9)} > /dev/null'),
    *(
        "cat <<E\n$(¤)\nE",
        'cat <<E | sed s/a/b/\n"`¤`"\nE',
        "V=$(¤) ¤",
        '[ -n "$(¤)" ]',
    ),
    *("echo $(($(¤ | wc -l) + 1))", 'echo "$(¤)" || exit', 'cd ".$(¤ >&2)" && ¤'),
    *("¤ &\n¤\nwait", "¤\ncode=$?\n[ $code = 0 ] || exit $code", "¤ # why"),
    *("false || true", "if false; then exit 9; fi", '[ -n "$absent" ] && exit 9\n:'),
    *("false\ncode=$?", "set +e\nfalse\nv=$(false; echo a)\necho $v\nset -e"),
]
BASH_LINES = [
    *("cat <(¤)", "while read -r l; do echo $l; done < <(¤; ¤)", 'cat <<< "$(¤)"'),
    *("[[ -d . && -n $(¤) ]]", "a=($(¤))", "n=0; ((n++)); :", "seq 99999 | head -n 1"),
]
BLOCKS = [
    *("{\nBODY\n}", "(\nBODY\n)", "{\nBODY\n} | sed s/a/b/", "{\nBODY\n} 2>&1"),
    *("if true; then\nBODY\nfi", "for lap in $(¤ | wc -l) 2; do\nBODY\ndone"),
    *('case "$(¤)" in (*)\nBODY\n;; esac', 'v=$(\nBODY\n)\necho "$v"'),
    *("NAME() {\nlocal l=$(¤)\nBODY\n}\nNAME", "NAME() {\nBODY\n}\nNAME || exit"),
    *("NAME() {\nBODY\n}\nif ! NAME; then exit 7; fi", 'echo "$(\nBODY\n)"'),
    "echo a | while read -r l; do\nBODY\ndone",
]
TOOL = '#!/bin/sh\necho "step$1"; [ "$1" != "$FAILING" ] || exit 7\n'


def random_body(rng, shell, depth, is_tested=False):
    lines = LINES + BASH_LINES * (shell in ("bash", "zsh"))
    # A test in a condition asks only about what its substitutions print.
    lines = [
        line for line in lines if not (is_tested and "-n $" in line.replace('"', ""))
    ]
    parts = []
    for _ in range(rng.randint(1, 2)):
        block = rng.choice(BLOCKS if depth and rng.random() < 0.5 else lines)
        block = block.replace("NAME", f"f{rng.getrandbits(32)}")
        block = block.replace("local ", "local " if shell != "ksh" else "export ")
        if "BODY" in block:
            block = block.replace(
                "BODY", random_body(rng, shell, depth - 1, is_tested or "exit" in block)
            )
        parts.append(block)
    return "\n".join(parts)


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_script_stops_where_it_fails_and_nowhere_else(tmp_path, shell, seed):
    (tmp_path / "tool").write_text(TOOL)
    (tmp_path / "tool").chmod(0o755)
    rng, errors = random.Random(f"{shell} {seed}"), ["none yet"]
    while errors:
        numbers = iter(range(1000))
        code = re.sub(
            "¤", lambda _, n=numbers: f"tool {next(n)}", random_body(rng, shell, 2)
        )
        code += "\necho the end"
        strict, errors = compiled(code, language=shell)
        assert set(errors) <= {"hidden-failure"}, code
    assert strict.count("\n") == code.count("\n")

    def outcome(text):
        status, stdout, _ = run(tmp_path, text, shell, FAILING="")
        return status, sorted(stdout.split())  # jobs print in any order

    # In the script as typed, `set -e` after `set +e` is the first to turn it on.
    assert outcome(strict) == outcome(code.replace("\nset -e", "")), code
    for failing in range(next(numbers)):
        status, stdout, _ = run(tmp_path, strict, shell, FAILING=str(failing))
        assert status == 7 and "the end" not in stdout, (failing, code, strict)


@pytest.mark.parametrize(
    "line",
    [
        *("! true", "[ -d . ] && ! true", "false || false && true", "(false; true)"),
        *("[[ a = b ]]", "((1 > 2))", "(exit 141) | cat", "false | head -n 1"),
        *('touch "ran$(false)"', 'touch "ran$(false)" && true', "a=$(false) touch ran"),
        *('f() { local a="$(false)"; touch ran; }; f', "for a in $(false); do :; done"),
        *("cat < absent", "while read -r a; do :; done < absent", 'echo "$(< absent)"'),
        *('echo "$? $(false)"', "false &\np=$!\nwait", "false &\nwait $!"),
        *("set +e\nset -e\nfalse && true", "trap 'echo bye' EXIT ERR\nfalse && true"),
        *(
            "false\ntrue || exit $?",
            "cat <(false) || exit",
            "f() { v=$(false; true); }; f",
        ),
        *("false & a=$!\ntrue & b=$!\nwait $a $b", "false &\ntrue &\nwait $(jobs -p)"),
        'for a in false true; do $a & p+=($!); done\nwait "${p[@]}" 2> /dev/null',
        'for a in false true; do $a & p="$p $!"; done\nwait $p',
        "python3 -c 'print(1); exit(3)' | head -n 1",
    ],
)
def test_it_stops(tmp_path, line):
    strict, errors = compiled(f"{line}\ntouch ran")
    assert errors == [] and run(tmp_path, strict)[0] != 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "code",
    [
        "if seq 999999 | grep -q 1; then echo found; fi",
        "f() { seq 999999; }; f | head -n 1; yes | head -n 1",
        'a=$(seq 99999); echo "$a" | head -n 1',
        "head -n 1 <(seq 999999)",
        "false | true\necho ${PIPESTATUS[*]}",
        "true | true\necho ${PIPESTATUS[*]}",
        "if true; then (exit 3); else :; fi\necho $?",
        "said() { echo $?; }\n(exit 3)\nsaid",
        "(exit 3)\nif [ $? = 3 ]; then echo three; fi",
        "set +e\n(set -e; false; echo late)\necho $?",
        'set +e\nf() { v=$(false; echo a); echo "$v$(false)"; }; f; false && true',
        'log() { [ -n "$absent" ] && echo a; }\nlog',
        'for a in 1 2; do [ $a = 1 ] && echo "$a"; done | cat',
        'echo "a$([ -n "$absent" ] && echo b)"',
        'ready() { [ -e absent ] && echo a; }; try() { if "$@"; then echo no; fi; }; try ready',
        "for a in 1 2; do false && continue; false && break; echo $a; done",
        'if [ -z "$(false)" ]; then echo empty; fi; [ -z "$(false)" ] || exit 1',
        'echo "a$(false)" || true; echo "$(false || echo b)"',
        "n=0; ((n++)); let m=0; echo $n",
        "read -rd '' a <<E\nb\nE\necho $a",
        "exec 2> /dev/null\nsleep 1 &\nkill $!\nwait",
        "sh -c 'echo $$ > pid' \"$(seq 1)\" &\nwait\n[ $! = $(cat pid) ] || kill $$",
        'f() { echo "$(seq 2)" | head -n 1; }; export -f f; bash -c f',
        "a=1 b=$(echo $a); echo $b",
        "true & a=$!\n(exit 3) & b=$!\nwait $a $b || echo $?\nwait $none",
        "if diff <(echo a) /dev/null | grep -q a; then echo red; else echo green; fi",
        "f() { ls . absent | grep -q script; }; f && echo yes || echo no",
        "if ls absent | grep a; then echo yes; else echo $?; fi",
        "set -E; trap 'echo rollback' ERR\nseq 999999 | head -n 1",
        "seq 3 | # why\n  grep 2 |\n  head -n 1\necho $LINENO",
        "false; echo $? $(echo a)\n\necho $LINENO",
    ],
)
def test_it_goes_on_as_it_would_without_statemark(tmp_path, code):
    code += "\necho the end"
    strict, errors = compiled(code)
    assert errors == [] and run(tmp_path, strict) == run(tmp_path, code)


@pytest.mark.parametrize(
    "line", ["[[ a = b ]]", "((1 > 2))", "(exit 1)", "true | (exit 1)"]
)
def test_what_bash_3_passes(tmp_path, line):
    """Simulated: `! true` fails and, like these lines in that bash, does not stop the script."""
    strict, _ = compiled(f"{line}\ntrue", "gate")
    assert run(tmp_path, strict.replace(line, "! true"))[0] == 1


@pytest.mark.parametrize(
    "kind, code",
    [
        ("run_script", "#!/bin/sh\none | two"),
        ("run_script", "f() {\n  one\n  two\n}\nf || exit"),
        ("run_script", "if v=$(one; two); then :; fi"),
        ("run_script", "(one; two)\ncode=$?"),
        ("run_script", 'a=1 b="$(one $a)" two'),
        ("run_script", 'if [[ "$one"!="a" ]]; then exit 1; fi'),
        ("gate", "[ $one=a ]"),
        ("gate", "one || echo bad\ntwo"),
        ("gate", "one || cat log\ntwo"),
        ("gate", "one && echo good || echo bad"),
        ("gate", "one || { echo bad; exit; }"),
        ("gate", "one\necho $?"),
        ("gate", "one &\ntwo"),
        ("gate", "one || true"),
        ("gate", "if ! one; then echo bad; fi"),
        ("gate", "set +e\none\nexit 0"),
        ("run_script", "if ! one; then echo bad; exit $?; fi"),
        ("run_script", "if ! one; then code=$?; two; exit $code; fi"),
        ("run_script", "one || { echo bad; exit $?; }"),
        ("gate", 'one\ncode=$?\necho "code $code"\ntwo'),
        ("gate", "one || { echo bad; rm -f a; }"),
        ("gate", "one || echo bad >> report"),
        ("gate", "[ $(one) > 5 ]"),
        ("gate", "test $(one) > 5"),
        ("gate", "[[ -d . && $(one) < 5 ]]"),
    ],
)
def test_a_failure_that_stays_hidden(kind, code):
    assert compiled(code, kind)[1] == ["hidden-failure"]
    assert compiled(code, kind, allow=["hidden-failure"])[1] == []


@pytest.mark.parametrize(
    "code, is_hidden",
    [
        ("if not ready():\n    print('no')\nprint('done')", True),
        ("for a in b:\n    if a:\n        print('no')", True),
        ("try:\n    assert a\nexcept Exception as e:\n    print(e)", True),
        ("sys.exit(os.system('a'))", True),
        ("code = os.system('a')\nsys.exit(code)", True),
        ("p = subprocess.Popen(a)\np.wait()", True),
        ("code = subprocess.call(a)", True),
        ("def main():\n    return os.path.exists(a)\nmain()", True),
        ("a = subprocess.run(c)\nassert not a.returncode\nb = subprocess.run(c)", True),
        ("assert a\nif b:\n    print('note')", False),
        ("json.load(a)\nprint('good')", False),
        ("a()\ntry:\n    os.remove(b)\nexcept OSError:\n    pass", False),
        ("try:\n    a()\nexcept Exception:\n    print('no')\n    sys.exit(1)", False),
        ("p = subprocess.Popen(a)\nassert p.wait() == 0", False),
        ("p = subprocess.Popen(a)\nb()\np.terminate()\np.wait()", False),
        ("sys.exit(os.system('a') != 0)", False),
    ],
)
def test_a_python_check_that_cannot_fail(code, is_hidden):
    assert compiled(code, "gate", "python")[1] == ["hidden-failure"] * is_hidden


@pytest.mark.parametrize(
    "code",
    [
        *("true", "exit 0", "one || two", "one && echo good", "rm tmp || true\n! one"),
        "#!/bin/sh\nif one | two; then exit 1; fi\necho a | two",
        "grep -q DROP plan && { echo bad; false; }\ntwo",
        'die() { echo "$1"; exit "${2:-1}"; }\none || die a\ntwo && die b\nthree',
        '[ "$a" = b=c ] && [ "${a:=b}" ] && [ "$(one --a=b)" ]',
        "one\nstatus=$?\nrm -f tmp\nexit $status",
        "bad=0\nfor f in a b; do one $f || bad=1; done\nexit $bad",
        "one &\npid=$!\ntwo || exit\nwait $pid",
        "for i in 1 2; do one && exit 0; sleep 1; done\nexit 1",
        "f() { echo a; one || return; two; }\nif ! f; then exit 1; fi",
        "f() { if ! one; then explain; return 1; fi; }\nf || exit",
        'a=$(one || echo none)\n[ "$a" ]',
        "f() { f; }\nf",
        "one || echo bad >> report\n[ ! -s report ]",
        "[ -f a ] || echo default > a\none",
        "one || { code=$?; echo bad; exit $code; }",
        '[[ $a < $b ]] && [ -d . ] > log && [ "$a" = ">" ]',
    ],
)
def test_a_check_that_hides_nothing(code):
    assert compiled(code, "gate")[1] == []


FAILS_ALOUD = "(echo FAILED; exit 1)"


@pytest.mark.parametrize("shell", ["bash", "zsh", "ksh"])
@pytest.mark.parametrize(
    "code, passes",
    [
        ("if ¤ | grep -q FAILED; then exit 1; fi", False),
        ("set +e\nif ¤ | grep -q FAILED; then exit 1; fi\nexit 0", False),
        ("if a=$(¤ | grep FAILED); then exit 1; fi", False),
        ("bad() { ¤ | grep -q FAILED; }\nif bad; then exit 1; fi", False),
        ("¤ | grep -q FAILED && exit 1\ntrue", False),
        ("¤ | grep -q FAILED || exit 0\nexit 1", False),
        ("¤ | grep -q FAILED\nif [ $? = 0 ]; then exit 1; fi", False),
        ("! ¤ | grep FAILED", False),
        ("if ! ¤ | tee log; then exit 1; fi", False),
        ("if ¤ | grep -q FAILED; then exit 0; fi\nexit 1", False),
        ("¤ | tee log || exit 1", False),
        ('[ -z "$(ls absent)" ] || exit 1', False),
        ('if [ -n "$(ls absent | grep a)" ]; then exit 1; fi', False),
        ('[ "$(ls absent | wc -l)" -eq 0 ] || exit 1', False),
        ('[ -z "$(grep a /dev/null)" ] || exit 1', True),
        ('[ -z "$(ls absent 2>/dev/null)" ] || exit 1', True),
        ('[ -z "$(cat absent)" ] || exit 1', False),
        ("if ¤ | grep -q other; then exit 1; fi", False),
        ("if git -C absent log | grep -q a; then exit 1; fi", False),
        ("if cat absent | grep a | head -n 1; then exit 1; fi", False),
        ("while ¤ | grep -q other; do sleep 1; done", False),
        ("if ¤ | grep -q a || ¤ | grep -q b; then exit 1; fi", False),
        ("if grep -q a absent; then exit 1; fi", False),
        ("! grep -r a absent", False),
        ("if grep a script | grep -q '['; then exit 1; fi", False),
        ("grep -q a absent || exit 0\nexit 1", False),
        ("! grep -q a /dev/null && ! grep -qs a absent", True),
        ("if grep a /dev/null | grep -q b; then exit 1; fi", True),
        ("if echo /dev/null | xargs grep a | grep -q b; then exit 1; fi", True),
        ("if ls absent 2> /dev/null | grep -q a; then exit 1; fi", True),
        ("grep -q a absent || grep -q a script", True),
        ("grep -q a absent\n[ $? = 2 ]", True),
        ("f() { cat up | grep -q a; }\nuntil f; do echo a > up; done", True),
        ('while [ -z "$(cat up)" ]; do echo a > up; done', True),
        ('until [ "$(cat up | wc -l)" -gt 0 ]; do echo a > up; done', True),
        ('until [ -z "$(cat absent)" ]; do rm absent; done', False),
        ("f() { grep a /dev/null; }\n! f | grep -q b", True),
        ('[ "$(cat absent)" = "$(cat absent)" ] || exit 1', False),
        ('if [ "$(cat absent)" = main ]; then exit 1; fi', False),
        ('until [ "$(cat up)" = a ]; do echo a > up; done', True),
        ('while [ "$(cat up)" != a ]; do echo a > up; done', True),
        ('n=1x\nif [ "$n" -lt 80 ]; then exit 1; fi', False),
        ('n=90\nif [ "$n" -lt 80 ]; then exit 1; fi', True),
        ('n=1x\nif [ "$n" -lt 0 ] 2> /dev/null; then exit 1; fi', True),
        ("if diff script /dev/null | grep -q a; then exit 0; fi\nexit 1", True),
        ("while ! cat up | grep -q a; do echo a > up; done", True),
        ("for i in 1 2; do grep -q a up && exit 0; echo a > up; done\nexit 1", True),
        ("for i in 1 2; do if cat up | grep a; then break; fi; echo a >up; done", True),
        ("if { ¤ || true; } | grep -q FAILED; then exit 0; fi\nexit 1", True),
        ("¤ | grep FAILED || true\n[ -d . ]", True),
        ("! seq 999999 | grep -q a", True),
        ('[ -z "$(grep a /dev/null)" ]\ntrue', True),
        ('[ -z "$(grep a absent)" ]\ntrue', False),
        ('[ -n "$(grep a /dev/null)" ]\ntrue', False),
        ('n=$(grep -c a /dev/null)\n[ "$n" = 0 ]', True),
        ("n=$(grep -c a absent)\ntrue", False),
        ("v=$(grep a /dev/null)\ntrue", False),
        ('v=$(grep a /dev/null)\nif [ -n "$v" ]; then exit 1; fi', True),
        ('v=$(grep a absent)\nif [ -n "$v" ]; then exit 1; fi', False),
        ('v=$(grep a /dev/null)\necho "$v" > a\n[ -z "$v" ]', False),
        ('v=$(grep a /dev/null)\n[ "$v" != b ]', False),
        ("for f in $(grep -l a /dev/null); do exit 1; done", True),
        ("for f in $(grep -l a absent); do exit 1; done", False),
        ('[ -z "$(cd . && grep a /dev/null)" ]', True),
        ('[ -z "$(cd absent && grep a /dev/null)" ]', False),
        ('[ -z "$(ls absent 2> /dev/null)" ]', True),
        ('if echo "$(cat absent)" | grep -q a; then exit 1; fi', False),
        ('if [ -x "$(command -v absent)" ]; then exit 1; fi', True),
        ('[ -z "$(find config -name test)" ]', False),
        ("if env A=b cat test | grep -q a; then exit 1; fi", False),
        ("! echo /dev/null | timeout 9 xargs -n 1 grep a | grep -q b", True),
        ('if grep -q "$(cat absent)" script; then exit 0; fi\nexit 1', False),
        ('until echo "$(cat up)" | grep -q a; do echo a > up; done', True),
        ("! timeout -s KILL 9 grep a /dev/null", True),
        ("if grep -n -s a absent; then exit 1; fi", True),
    ],
)
def test_a_check_never_takes_a_failure_for_an_answer(tmp_path, shell, code, passes):
    strict, errors = compiled(code.replace("¤", FAILS_ALOUD), "gate", shell)
    assert errors == [] and (run(tmp_path, strict, shell)[0] == 0) == passes


@pytest.mark.parametrize(
    "code, right, broken",
    [
        ('if grep -q a <(cat "$V"); then exit 1; fi', "/dev/null", "absent"),
        ('grep -q a <<< "$(cat "$V")" && exit 1', "/dev/null", "absent"),
        ("if ! diff <(cat $V) <(cat $V); then exit 1; fi", "/dev/null", "absent"),
        ('[ "$(grep a "$V" | wc -l)" -eq 0 ]', "/dev/null", "absent"),
        ("while read a; do exit 1; done < <(grep a $V)", "/dev/null", "absent"),
        ("if (( V < 80 )); then exit 1; fi", "80", "79.5"),
        ('if [[ -d . && "$V" -lt 80 ]]; then exit 1; fi', "80", "79.5"),
        ("if [[ 80 -gt $(echo $V) ]]; then exit 1; fi", "80", "79.5"),
        ("if [ $((V + 1)) -lt 80 ]; then exit 1; fi", "80", "79.5"),
        ("n=$((V + 1)) # why", "7", "08"),
    ],
)
def test_what_only_bash_would_pass(tmp_path, code, right, broken):
    strict, errors = compiled(f"{code}\ntest -d . # fine", "gate")
    assert errors == [] and run(tmp_path, strict, V=right)[0] == 0
    assert run(tmp_path, strict, V=broken)[0] != 0


@pytest.mark.parametrize(
    "shell, code, status, printed",
    [
        (
            "bash",
            "set -E; trap 'echo undo >&3' ERR; exec 3>&1\nfalse | grep a",
            1,
            "undo",
        ),
        ("bash", "if ! ¤ | grep -v FAILED; then echo undo; exit 2; fi", 2, "undo"),
        ("bash", "¤ | grep -c . || { echo undo; exit 2; }", 2, "1 undo"),
        ("bash", "python3 -c 'print(*range(99999), sep=chr(10))' | head -n 1", 0, "0"),
        ("bash", "seq 99999 | xargs -n 9999 echo | head -c 1", 0, "1"),
        ("zsh", "trap 'echo undo' EXIT\nf() { false; }\nf", 1, "undo"),
    ],
)
def test_status_and_output(tmp_path, shell, code, status, printed):
    strict, _ = compiled(code.replace("¤", FAILS_ALOUD), language=shell)
    done = run(tmp_path, strict, shell)
    assert (done[0], done[1].split()) == (status, printed.split())


def test_in_a_check_a_test_before_and_is_no_condition(tmp_path):
    code = "true\n[ -e absent ] && [ -d . ]\ntrue"
    assert run(tmp_path, compiled(code)[0])[0] == 0
    status, _, stderr = run(tmp_path, compiled(code, "gate")[0])
    assert status == 1 and stderr.startswith("Line 2 of the script failed.")


def test_a_fence_marked_donna_gets_nothing():
    code = "#!/bin/sh\nfalse | cat\ncd a && b\nc"
    assert compiled(code, marker="donna") == (code, [])


@pytest.mark.parametrize("first", ["", "#!/bin/bash\n", "#!/usr/bin/env -S bash -u\n"])
def test_a_run_keeps_values_exit_codes_and_line_numbers(project, first):
    v = var("v")
    code = f'{first}echo "$(printf %s {v} | head -n 1)" "`printf %s \'{v}\' | cat`" > out\necho "$(absent)"'
    step = script("Run", code, save_stderr_to="errors")
    project.add("w", workflow(step, END, inputs={"v": "str"}))
    project.json("start", "w", "v=a 'b' $(touch ran)")
    assert project.read("out") == "a 'b' $(touch ran) a 'b' $(touch ran)\n"
    line = code.count("\n") + 1
    assert f"line {line}: absent" in project.cli("get", "r1", "errors").out
    assert "127" in project.cli("log", "r1").out
