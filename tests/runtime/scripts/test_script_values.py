"""A value reaches a script as text and never as code. In these scripts, § is a hole."""

import os
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statemark.model.script import Script
from statemark.model.text import Absolute, Fetch, Var
from statemark.model.types import as_text
from statemark.scripts.source import script_source
from statemark_compiler.scripts import python_values, shell_parser
from statemark_compiler.scripts.shell_tree import ShellText
from statemark_compiler.scripts.source import spell

AWKWARD = "a  'b' \"c\" $(touch x) `touch x` * & \\ $HOME é {0}\nEND\n'''\"\"\"\\"
SHELLS = ["bash", "dash"]


def pieces_of(source, hole=None):
    pieces = []
    for text in source.split("§"):
        pieces += [text, hole or Var("v")]
    return pieces[:-1]


def place_in_shell(pieces):
    text, holes = spell(pieces)
    tree = shell_parser.parse(
        text, {at for at in holes if type(holes[at]) is not Fetch}
    )
    assert not tree.mistake or tree.problems
    return ShellText(tree, holes).pieces(), [*tree.problems.values()]


def execute(root, interpreter, source, values, hole=None, fetchers=None):
    place = python_values.place if interpreter == sys.executable else place_in_shell
    placed, problems = place(pieces_of(source, hole))
    assert set(problems) <= {"arithmetic"}
    script = Script(tuple(placed), interpreter=interpreter)
    argv, text, definitions = script_source(script, values, str(root), fetchers or {})
    (root / "script").write_bytes(text.encode())
    (root / "values").write_bytes(definitions.encode())
    result = subprocess.run(
        [*argv, "script"],
        cwd=root,
        env={"PATH": os.environ["PATH"], "STATEMARK_VALUES": str(root / "values")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=20,
        check=False,
    )
    assert not (root / "x").exists()
    return result.returncode, result.stdout.decode(), result.stderr.decode()


def output(root, interpreter, source, value=AWKWARD, hole=None):
    code, stdout, stderr = execute(root, interpreter, source, {"v": value}, hole)
    assert (code, stderr) == (0, "")
    return stdout


POSIX = [
    ("printf '<%s>' § a§b", "<§><a§b>"),
    ("printf %s \"a § b\" 'c § d'", "a § bc § d"),
    ("printf %s \\§ \"\\§\" '\\§' \\\\§", "§\\§\\§\\§"),
    ("printf %s $§ \"$§\" '$§'", "$§$§$§"),
    ('a=§; export b=§; printf %s "$a$b"', "§§"),
    ('printf %s "$(printf %s § "$(printf %s \'§\')")"', "§§"),
    ('printf %s "`printf %s § \'§\' \\"§\\"`"', "§§§"),
    ('a=`b=\\`printf %s "\\§" $§\\`; printf %s "$b"`; printf %s "$a"', "\\§$§"),
    ("printf %s ${a:-§} \"${a:-§}\" ${a:-'§'} \"${a:-'§'}\"", "§§§'§'"),
    ('a=§z; printf %s "${a#§}" "${a#\'§\'}"', "zz"),
    ('printf %s "$(case a in b) ;; (c|d) ;; a) printf %s §;; esac) §"', "§ §"),
    ('printf %s "$(case a in a) case b in b) :;; esac esac; echo case)§"', "case§"),
    ("case § in §) echo same;; esac; case ab in §) echo glob;; esac", "same\n"),
    ('printf %s "$( (echo a); printf %s §)"', "a\n§"),
    ("# it's §\nprintf %s a#'§' $# § # \"", "a#§0§"),
    ("cat <<END\n'§' \"§\" \\§ $§ $(printf %s §)\nEND", "'§' \"§\" \\§ $§ §\n"),
    ("cat <<'END'\n$a `b` \\§ \\\nEND\nprintf %s §", "$a `b` \\§ \\\n§"),
    ('cat <<"END"\n$a§\nEND', "$a§\n"),
    ("cat <<\\END\n$a§\nEND", "$a§\n"),
    ("cat <<-'END'\n\t$a§\n\tEND", "$a§\n"),
    ("cat <<'a $b'\n§\nEND_\na $b\necho c", "§\nEND_\nc\n"),
    ("cat <<A; cat <<'B'; cat <<'C'\n'§\nA\n$§\nB\n$c\nC", "'§\n$§\n$c\n"),
    ("printf %s \"$(cat <<'END'\n) ' $a §\nEND\n)\"", ") ' $a §"),
    ("a=`cat <<'END'\n$a \\§\nEND\n`; printf %s \"$a\"", "$a \\§"),
    ("cat <<END  \n§\nEND  \nprintf %s \\  \n  §", "§\n§"),
    ("cat <<'END'\nEND \n§\nEND", "END \n§\n"),
]
BASH = [
    ("printf %s $'\\'\\t§\\t\\§'", "'\t§\t\\§"),
    ("cat <<< §; cat <<<'§'", "§\n§\n"),
    ("a=(§ # it's\n '§' [5]=§); printf '<%s>' \"${a[@]}\"", "<§><§><§>"),
    ('a=b; printf %s "${a/b/§}"', "§"),
    ("[[ § == § && § =~ ^(#|§)$ ]] && printf %s §", "§"),
    ("cat <(printf %s §)", "§"),
    ("((printf %s §) | cat); printf %s \"$((printf %s '§') )\"", "§§"),
    ("echo $((1 << 2))\nprintf %s §", "4\n§"),
    ('shopt -s extglob\nprintf %s "$(case a in @(a|b)) printf %s §;; esac)"', "§"),
]


@pytest.mark.parametrize(
    "interpreter, source, expected",
    [(name, *case) for name in SHELLS for case in POSIX]
    + [("bash", *case) for case in BASH],
)
def test_shell_contexts(tmp_path, interpreter, source, expected):
    assert place_in_shell(pieces_of(source))[1] == []
    assert output(tmp_path, interpreter, source) == expected.replace("§", AWKWARD)


@pytest.mark.parametrize("interpreter", SHELLS)
@pytest.mark.parametrize(
    "source, values, expected",
    [
        ("printf '<%s>' § \"§\"", {"v": "a\0b\n\n"}, "<ab><ab\n\n>"),
        ("printf '<%s>' § \"§\"", {"v": ["a b", 1]}, '<a b><1><["a b", 1]>'),
        ("set -u; set -- §; echo $#", {"v": []}, "0\n"),
        ("set -u; set -- §; echo $#", {}, "1\n"),
        ('set -u; a=§; echo "$a"', {"v": ["a", "touch", "x"]}, "a touch x\n"),
        ("case a in §) echo glob;; esac", {"v": "*"}, ""),
        ("echo $((§ + '§' * \"§\"))", {"v": 3}, "12\n"),
    ],
)
def test_shell_values(tmp_path, interpreter, source, values, expected):
    assert execute(tmp_path, interpreter, source, values) == (0, expected, "")


@pytest.mark.parametrize("interpreter", SHELLS)
def test_a_megabyte_is_not_exported(tmp_path, interpreter):
    value = "it's a line of some length\n" * 40_000
    source = f"#!/usr/bin/env {interpreter} -au\na=b; printenv a; cat <<END\n§END\nEND"
    assert output(tmp_path, interpreter, source, value) == f"b\n{value}END\n"


@pytest.mark.parametrize("interpreter", SHELLS)
def test_line_numbers_and_traces_are_the_authors(tmp_path, interpreter):
    _, _, stderr = execute(tmp_path, interpreter, ": §\nset -x\n./no", {"v": "a\nb"})
    assert "3: ./no" in stderr
    assert "statemark" not in stderr


@pytest.mark.parametrize(
    "source",
    [
        "echo $((§ + 1))",
        'echo "$(( (1) + ${a:-§} ))"',
        'echo $(( $(echo ")" | wc -c) + § ))',
        "echo $[§]",
        "(( a = '§' ))",
        "for ((i = 0; i < §; i++)); do :; done",
        "[[ § -gt 1 ]]",
        'if [[ a && (1 -eq "§") ]]; then :; fi',
        "[[ ! -v '§' ]]",
        "a[§]=1",
        "a=([§]=1)",
        'a=(1); echo "${a[§]}" ',
        "a=b; echo ${a:§}",
        "a=b; echo ${a:0:§}",
        'a=1 let "b = §"',
        "f() { local -ri a=§; }",
        "function f { declare -i a='§'; }",
        "typeset -i a; a=§",
        "unset 'a[§]'",
        "cat <<END\n$((§))\nEND",
        "echo `echo $((§))`",
    ],
)
def test_arithmetic_is_found_and_works_for_a_number(tmp_path, source):
    assert place_in_shell(pieces_of(source))[1] == ["arithmetic"]
    output(tmp_path, "bash", source + "\n:", 2)


@pytest.mark.parametrize(
    "source",
    [
        "[ § -gt 1 ]",
        "[[ § == a && 1 -gt 0 ]]",
        "[[ $(grep -c § file) -gt 0 ]]",
        "echo $(( $(wc -l < §) + 1 ))",
        "echo let § a[§]=1 '$((§))' [[ § -eq 1 ]]",
        "let a=1; echo ${a:-§} ${a:+§}",
        "local a=§; a[1]=§",
        "cat <<'END'\n$((§))\nEND",
        "# $((§))",
    ],
)
def test_not_arithmetic(source):
    assert place_in_shell(pieces_of(source))[1] == []


@pytest.mark.parametrize("source", ["cat <<§\na", "cat <<-'a§'\nb"])
def test_hole_in_a_delimiter(source):
    assert place_in_shell(pieces_of(source))[1] == ["delimiter"]


def test_only_trailing_spaces_change_without_holes():
    typed = "a 'b \\ \n' \\  \n c <<'E'  \n$d \\ \nE  \n"
    assert place_in_shell([typed]) == (["a 'b \\ \n' \\\n c <<'E'  \n$d \\ \nE\n"], [])


def test_deep_nesting_in_python():
    placed, _ = python_values.place(["f'{" * 3000, Var("v")])
    assert [piece.name for piece in placed if isinstance(piece, Var)] == ["v"]


@pytest.mark.parametrize("interpreter", SHELLS)
def test_fetch(tmp_path, interpreter):
    def fetch(program, field):
        fetchers = {"v": ["sh", "-c", program, "fetcher"]}
        hole, values = Fetch("v", field), {"v": "$(touch x)"}
        return execute(tmp_path, interpreter, "cd /; §", values, hole, fetchers)[:2]

    record = """printf '{"id": "%s"}' "$1"; test -f script"""
    assert fetch(record, None) == (0, '{"id": "$(touch x)"}')
    assert fetch(record, "id") == (0, "$(touch x)\n")
    assert fetch(record, "title") == (1, "")
    assert fetch(record + "; exit 3", "id") == (3, "")


def test_absolute_path(tmp_path):
    printed = output(tmp_path, "dash", "printf %s §", hole=Absolute("a b"))
    assert printed == str(tmp_path / "a b")


@pytest.mark.parametrize(
    "line, argv",
    [
        ("echo", ["bash"]),
        ("#! /bin/sh  ", ["/bin/sh"]),
        ("#!/bin/awk -v a=b ", ["/bin/awk", "-v a=b"]),
        ("#!/usr/bin/env bash -e", ["/usr/bin/env", "bash", "-e"]),
        ("#!/usr/bin/env -S a 'b c'", ["/usr/bin/env", "a", "b c"]),
    ],
)
def test_interpreter(line, argv):
    assert script_source(Script(line), {}, "/", {}) == (argv, line + "\n", "")


def test_as_text():
    assert [as_text(v) for v in ("a", None, ["é", True])] == [
        "a",
        "null",
        '["é", true]',
    ]


@pytest.mark.parametrize(
    "expression, expected",
    [
        ("§", "§"),
        ("'a§b' \"§§\"", "a§b§§"),
        ("'§''a'", "§a"),
        ("'\\§\\\\§'", "\\§\\§"),
        ("r'\\n\\§\\n'", "\\n\\§\\n"),
        ("Rb'\\§'.decode()", "\\§"),
        ('"""a"§""§"\n\\"§"""', 'a"§""§"\n"§'),
        ("f'{1:>{2}}{{§}}{\"}\"}\\N{DIGIT ONE}§'", " 1{§}}1§"),
        ("'#' if'§' else 0 # it's §\n", "#"),
    ],
)
def test_python_contexts(tmp_path, expression, expected):
    printed = output(tmp_path, sys.executable, f"print({expression}, end='')")
    assert printed == expected.replace("§", AWKWARD)


@pytest.mark.parametrize(
    "value",
    [-1, [{"é": None}, True, float("inf")], "coding: none", "'\0" * 500_000],
    ids=["number", "nested", "encoding", "megabyte"],
)
def test_python_values(tmp_path, value):
    printed = output(tmp_path, sys.executable, "# §\nprint(§.__repr__())", value)
    assert printed == f"{value!r}\n"


def test_python_unset(tmp_path):
    assert execute(tmp_path, sys.executable, "print([§, '§'])", {})[1] == "[None, '']\n"


@pytest.mark.parametrize("source", ["f'{§}'", "f'{a:§}'", "f'{a['§']}'", "rf'\\{§}'"])
def test_python_problems(source):
    assert python_values.place(pieces_of(source))[1] == {1: "f-string-field"}
    assert python_values.place(pieces_of(source, Fetch("v")))[1] == {1: "fetch"}


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    value=st.text("'\"`$(){}[]\\*?!#&;| \t\n\x01\x7fEé"),
    case=st.sampled_from(POSIX[:9]),
    interpreter=st.sampled_from(SHELLS),
)
def test_any_text_arrives(tmp_path_factory, value, case, interpreter):
    value += "."  # A word loses its final line ends.
    printed = output(tmp_path_factory.mktemp("run"), interpreter, case[0], value)
    assert printed == case[1].replace("§", value)
