"""Where a shell reads text twice, a value stays text or is an error. § is a hole."""

import os
import random
import shutil
import subprocess

import pytest
from kit import END, config, var, workflow
from statemark.model.script import Script
from statemark.model.text import Var
from statemark.scripts.jobs import Session
from statemark.scripts.source import LONGEST_LITERAL, Launch, script_source
from statemark_compiler.checks import check
from statemark_compiler.read.workflow import read_workflow
from test_script_values import place_in_shell

SHELLS = ["bash", "dash", "zsh", "ksh", "mksh", "ash"]
PARTS = [
    *"'\"`$(){}[]\\*?!#&;|@%=~/ \t\né",
    *("$(touch ran)", "`touch ran`", "a[$(touch ran)]", "; touch ran;", "\nEND\n"),
]


def awkward(rng):
    return "".join(rng.choices(PARTS, k=rng.randint(1, 12))) + "."


def run(root, interpreter, source, value, **env):
    if not shutil.which(interpreter):
        pytest.skip(f"needs {interpreter}")
    pieces = [each for text in source.split("§") for each in (text, Var("v"))][:-1]
    placed, problems = place_in_shell(pieces)
    assert problems == []
    script = Script(tuple(placed), interpreter=interpreter)
    argv, text, values = script_source(script, {"v": value}, str(root), {})
    session = Session(root / "it's $a folder")
    session.prepare(Launch(argv, text, values, {}, 60), root)
    [path] = (each for each in session.folder.iterdir() if os.access(each, os.X_OK))
    done = subprocess.run(
        [*argv, path],
        cwd=root,
        env={"PATH": os.environ["PATH"], **env},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=60,
        check=False,
    )
    session.close(keep_files=False)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def warnings(source, of="str"):
    keys = config(kind="run_script", goto_on_success="end", goto_on_failure="end")
    # A `$` right before braces would make them GitHub's.
    code = source.replace("$§", '{{ "$" }}§').replace("§", var("v"))
    step = f"## Run\n{keys}\n\n```bash statemark script\n{code}\n```"
    text = workflow(step, END, inputs={"v": of})
    document = read_workflow("w", "w.md", lambda _: text)
    check(document, lambda _: None)
    lines = text.replace(var("v"), "§").split("\n")
    return [(each.code, lines[each.place.line - 1]) for each in document.diagnostics]


def assert_stays_text(root, interpreter, source, expected, rng, tries=3):
    assert warnings(source) == [], source
    for value in (awkward(rng) for _ in range(tries)):
        result = run(root, interpreter, source, value)
        assert result == (0, expected.replace("§", value), ""), source
        assert not (root / "ran").exists()


COMMANDS = [
    ("printf '<%s>' § a§b", "<§><a§b>"),
    ("printf %s \"a § b\" 'c § d'", "a § bc § d"),
    ("printf %s \\§ \"\\§\" '\\§' \\\\§", "§\\§\\§\\§"),
    ("printf %s \"$§\" '$§'", "$§$§"),
    ('a=§; printf %s "$a" "${a}§"', "§§§"),
    ('printf %s "$(printf %s § \'§\')" "`printf %s §`"', "§§§"),
    ("cat <<'END'\n$a §\nEND\n", "$a §\n"),
]


def quoted(code, rng):
    """`code` as one word, in a mixture of the three ways to quote."""
    cuts = sorted(rng.choices(range(len(code)), k=rng.randint(0, 3)))
    word = ""
    for start, end in zip([0, *cuts], [*cuts, len(code)], strict=True):
        part, quote = code[start:end], rng.choice(["'", '"', ""])
        if quote == "'" or "\n" in part:
            word += "'" + part.replace("'", "'\\''") + "'"
        else:
            special = '$`"\\' if quote else "$`\"\\' <>;(){}"
            word += quote + "".join("\\" * (c in special) + c for c in part) + quote
    return word


@pytest.mark.parametrize("interpreter", SHELLS)
def test_a_trap_in_any_quotes(tmp_path, interpreter):
    rng = random.Random(1)
    for code, expected in COMMANDS * 8:
        source = f"trap {quoted(code, rng)} EXIT"
        assert_stays_text(tmp_path, interpreter, source, expected, rng, tries=1)


AS_BASH_3 = "BASH_COMPAT=32; shopt -u patsub_replacement 2>/dev/null\n"
SHOW = "show() { printf '<%s>' § \"§\"; }\n"
POSIX = [
    ("d=a; trap \"printf %s $d§ '$(echo b)/§'\" EXIT", "a§b/§"),
    ("f() { trap -- 'printf %s §' EXIT; }; (f)", "§"),
    ('a=`trap \'printf %s "§"\' EXIT`; printf %s "$a"', "§"),
    ("d=§; trap 'printf %s \"$d\"' EXIT", "§"),
    ('[ -n "$B" ] || B=1 exec sh "$0"\nprintf %s §', "§"),
    ('[ -n "$B" ] || exec env -i B=1 /bin/sh "$0"\nprintf %s §', "§"),
    ("v=§; eval 'printf %s \"$v\"'", "§"),
    ("sh -c 'printf %s \"$1\"' sh §", "§"),
    ("sh -s -- § <<'END'\nprintf %s \"$1\"\nEND", "§"),
    ("printf %s § | sh -c cat", "§"),
    ('a=§; n=${#a}; [ $((n)) -gt 0 ] && printf %s "$a"', "§"),
]
BASH = [
    (SHOW + "export -f show; bash -c show", "<§><§>"),
    (SHOW + "declare -fx show; echo a | xargs bash -uc show", "<§><§>"),
    (SHOW + "export -f show; find . -prune -exec bash -c 'bash -c show' \\;", "<§><§>"),
    ("set -a\n" + SHOW + "bash -c show", "<§><§>"),
    ('#!/usr/bin/env bash\n[[ $B ]] || B=1 exec env "$0"\nprintf %s §', "§"),
    ('declare -A a; a[§]=1; printf %s "${!a[@]}" "${a[§]}${a["§"]}"', "§11"),
    ("declare -A a=([§]=1); printf %s \"${!a[@]}\" $((${a['§']} + 1))", "§2"),
    ('f() { a[x§]=1; }; declare -A a; f; printf %s "${!a[@]}"', "x§"),
    ('t=aTAGb; printf %s "${t/TAG/§}" "${t//TAG/-§}" ${u/TAG/§}', "a§ba-§b"),
    ('t=a§b; printf %s "${t/§/§§}"', "a§§b"),
    (
        AS_BASH_3 + 't=aTAGb; printf %s "${t/TAG/§}"',
        "a§b",
    ),
    ('bash -c "printf %s $(printf %q §)"', "§"),
]


@pytest.mark.parametrize(
    "interpreter, source, expected",
    [(name, *case) for name in SHELLS for case in POSIX]
    + [("bash", *case) for case in BASH],
)
def test_it_stays_text(tmp_path, interpreter, source, expected):
    assert_stays_text(tmp_path, interpreter, source, expected, random.Random(source))


@pytest.mark.parametrize("interpreter", SHELLS)
def test_a_long_value_is_joined_from_its_parts(tmp_path, interpreter):
    value = "it's é\\\n" * 3 * LONGEST_LITERAL
    assert run(tmp_path, interpreter, "cat <<END\n§\nEND", value)[1] == value + "\n"


def test_an_exported_function_exports_no_value(tmp_path):
    (tmp_path / "mine").write_text("mine=kept")
    source = 'f() { a="§"; echo $mine ${#a}; env; }; export -f f; bash -ac "set +a; f"'
    value = "secret\n" * 200_000
    code, stdout, _ = run(tmp_path, "bash", source, value, BASH_ENV="$PWD/mine")
    assert code == 0 and stdout.startswith(f"kept {len(value)}\n")
    assert "secret" not in stdout


def test_a_shell_without_the_values_stops(tmp_path):
    source = 'f() { echo "§/tmp"; }\nenv -i "$BASH" -c "$(declare -f f); f"'
    code, stdout, _ = run(tmp_path, "bash", source, "a")
    assert code != 0 and stdout == ""


RUNS_IT = [
    'eval "echo §"',
    'a=§; b="echo $a"\neval "$b"',
    'run() { eval "$1"; }; run "echo §"',
    "trap § EXIT",
    'a=§\ntrap "echo $a" EXIT',
    "trap 'eval echo §' EXIT",
    "trap 'echo $((§))' EXIT",
    "bash -ec 'echo §'",
    "echo a | xargs sh -c 'echo §'",
    "echo 'echo §' | sh",
    "sh <<< 'echo §'",
    "source <(echo echo §)",
    "shopt -s expand_aliases; alias a='echo §'; eval a",
    "PS4=§; set -x; :",
    'a=§\necho "${a@P}"',
    "a=§\necho $((a + 1))",
    'a=§\n[[ "$a" -gt 1 ]]',
    "a=§\n(( $a ))",
    "a=§\nlet b=a",
    "a=§\nfor ((i = a; i < 0; i++)); do :; done",
    "a=§; b=(1)\necho ${b[a]}",
    "a=§; b=c\necho ${b:a}",
    "read -r a <<< §\ndeclare -i b=$a",
    "a=§\necho ${!a}",
    "read -r § <<< 1",
    'a=§\ndeclare "$a=1"',
    "declare -n a=§; echo $a",
    "a=§\n[[ -v $a ]]",
]


@pytest.mark.parametrize("source", RUNS_IT)
def test_what_can_run_a_value_is_an_error(tmp_path, source):
    assert warnings(source) == [("value-as-code", source.split("\n")[-1])]
    assert warnings(source, "int") == warnings(source, ["a", "b"]) == []
    for value in ("a[$(touch ran)]", "b[$(touch ran)]"):
        run(tmp_path, "bash", source, value)
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "source",
    [
        "ssh -p 22 host ls §",
        "ssh host <<END\ncd /\nls §\nEND",
        "sudo bash <<'END'\nls §\nEND",
        "cat <<END | sh\nls §\nEND",
        "su user -c 'ls §'",
        "flock lock -c 'ls §'",
        "watch -n 1 ls §",
        "python3 -c 'print(\"§\")'",
        'printf "§\\n"',
        'f() { ls §; }; sudo bash -c "$(declare -f f); f"',
    ],
)
def test_other_readers(source):
    [(code, line)] = warnings(source)
    assert code == "value-as-code" and "§" in line


@pytest.mark.parametrize(
    "source",
    [
        "ssh -i § § ls",
        "ssh host 'cat > a' <<END\n§\nEND",
        "bash tool.sh -c § <<< §",
        "python3 -m tool -c §",
        "bash -o pipefail -c §",
        'eval §; ssh host §; a=§; bash -c "$a"',
        "flock lock grep -c § file",
        "echo sh -c § eval §",
        'eval "$(tool §)"',
        "read -rp § a",
        'export A=§ "B=§"; local c=§',
        'a=§; [ "$a" -gt 1 ]; n=$(wc -l < "$a"); echo $((n + ${#a}))',
        'f() { eval "$1"; }; g() { echo "$1"; }; f :; g §',
        'declare -A t; k=§; t[$k]=1; echo "${t[$k]}"',
    ],
)
def test_no_second_reading(source):
    assert warnings(source) == []
