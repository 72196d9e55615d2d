"""Scripts that can't work, read a value as a program, or ask for their own folder. § is a hole."""

import re
import shutil

import pytest
from kit import END, script, var, workflow
from statemark_compiler.checks import check
from statemark_compiler.read.workflow import read_workflow


def sample(language, source, of="str"):
    step = script("Run", source.replace("§", var("v")), language=language)
    return workflow(step, END, inputs={"v": of})


def diagnostics(text):
    document = read_workflow("w", "w.md", lambda _: text)
    check(document, lambda _: None)
    return document.diagnostics


def warnings(language, source, of="str"):
    text = sample(language, source, of)
    lines = text.replace(var("v"), "§").split("\n")
    found = (each for each in diagnostics(text) if each.code != "hidden-failure")
    return [(each.code, lines[each.place.line - 1]) for each in found]


def cases(**sources):
    return [(language, each) for language in sources for each in sources[language]]


@pytest.mark.parametrize(
    "language, source",
    cases(
        bash=[
            "awk '{print \"§\"}'",
            'a=§\ngawk -F , -v b=1 "/$a/" file',
            'sed "s/TAG/§/"',
            "sed -i '' 's/TAG/§/' file",
            "sed -i file -e p -e 's/TAG/§/'",
            "find . -exec sed -i.bak 's/TAG/§/' {} +",
            "jq -r --arg a b '.§' file",
            "python3.12 -W ignore -c 'print(\"§\")'",
            "echo 'print(\"§\")' | python3 -",
            "perl -0pi -e 's/TAG/§/' file",
            "node -e 'console.log(\"§\")'",
        ],
        python=[
            "import os\nos.system(f\"echo '§'\")",
            'subprocess.run("echo §", shell=True)',
            'subprocess.run(["bash", "-c", "echo " + §])',
            'from subprocess import run as go\ngo(args=" ".join(["a", §]), shell=True)',
            'a = §\nb = f"echo {a.strip()}"\nos.popen(b)',
            'os.system("echo {}".format(§))',
            "eval(§)",
            "exec(\"a = '§'\")",
            'print("§ {}".format(1))',
            'a = "§ %d"\nprint(a % 1)',
        ],
    ),
)
def test_a_value_in_a_program(language, source):
    assert warnings(language, source) == [("value-as-code", source.split("\n")[-1])]
    assert warnings(language, source, "int") == []


@pytest.mark.parametrize(
    "language, source",
    cases(
        bash=[
            "awk -F § -v a=§ '{print a, $0}' §",
            "awk -f §.awk a/§",
            "sed -n p a/§; sed a/§ -e p",
            "jq --arg a x§ '.a = $a' a/§; jq § file",
            "python3 -c 'print(1)' -c x§; python3 tool.py <<< x§",
            "python3 - x§ <<'END'\nprint(1)\nEND",
            "echo x§ | python3 -m json.tool; echo x§ | perl -pe 's/a/b/'",
            'flock lock "$0"; basename "$0"; dirname "$1"',
            '[[ "${BASH_SOURCE[0]}" == "$0" ]]  # dirname "$0"',
            'cat > tool.sh <<\'END\'\ncd "$(dirname "$0")"\nEND',
        ],
        python=[
            'subprocess.run(["echo", "a §"]); subprocess.run("a §", shell=False)',
            'os.system("echo " + shlex.quote(§)); os.system(shlex.join(["a", §]))',
            'a = §\na = shlex.quote(a)\nos.system(f"echo {a}")',
            "a = §\nos.system(a)",
            'print("{}".format(§), "%s" % §, len(§) % 2)',
            'subprocess.run(["sh", "-c", "echo $1", "sh", "a §"])',
            "subprocess.run([sys.executable, __file__]); Path(os.__file__).parent",
        ],
        javascript=["// __dirname\nconsole.log('__dirname', __filename)"],
    ),
)
def test_no_warning(language, source):
    assert warnings(language, source) == []


@pytest.mark.parametrize(
    "source, program",
    [
        ("awk '{print \"§\"}'", "awk"),
        ("sed 's/TAG/§/'", "perl"),
        ("python3 -c 'print(\"§\")'", "python3"),
        ("perl -e 'print \"§\"'", "perl"),
        ("node -e 'console.log(\"§\")'", "node"),
    ],
)
def test_the_command_in_a_hint_keeps_the_text(project, source, program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    [found] = diagnostics(sample("bash", source))
    command = re.search(r"(?:: |Use )(.*?)\.(?: `|$)", found.hint)[1]
    project.add("w", sample("bash", f"echo TAG | {command} > out"))
    assert project.findings() == []
    value = "a/b & \\n \"c\" 'd' $e"
    project.json("start", "w", f"v={value}")
    assert project.read("out").removesuffix("\n") == value


@pytest.mark.parametrize(
    "language, source",
    cases(
        bash=[
            'true\ncd "$(dirname "$0")"',
            'cd "$(dirname -- "$(readlink -f "${BASH_SOURCE[0]}")")"',
            'cd "${0%/*}"',
            'cd "${BASH_SOURCE%/*}"',
        ],
        python=[
            "import os\nroot = os.path.dirname(os.path.abspath(__file__))",
            "root = Path(__file__).resolve().parent.parent",
        ],
        javascript=[
            "// a\nconsole.log(`${__dirname}/out`)",
            "console.log(import.meta.dirname)",
        ],
    ),
)
def test_a_script_that_asks_for_its_own_folder(language, source):
    assert warnings(language, source) == [("script-folder", source.split("\n")[-1])]


@pytest.mark.parametrize(
    "language, source",
    cases(
        bash=[
            *("if true; then", "true\nfi", "echo §\necho 'a", 'echo "a', "echo $(a"),
            *("a &&", "a | | b", "{ a }", "if a; then fi", "for a in b; c; done"),
            *("echo (a)", "a >", "case a in b c;; esac", "[[ a", "cat <<E", "echo ${a"),
        ],
        python=["print(", "a = §\nreturn a", "if a:"],
    ),
)
def test_a_syntax_error(language, source):
    assert warnings(language, source) == [("script-syntax", source.split("\n")[-1])]


def test_syntax_that_is_allowed_still_keeps_a_value_as_text(project):
    code = f"printf %s {var('v')} > out; exit\nfor a (b c) echo $a"
    step = script("Run", code, allow=["script-syntax"])
    project.add("w", workflow(step, END, inputs={"v": "str"}))
    project.json("start", "w", "v=a  $(b)")
    assert project.read("out") == "a  $(b)"


@pytest.mark.parametrize("opening", ['"$(', "${a:-", "$((", "( ", "$(cat <<E\n"])
def test_deep_nesting_is_refused(opening):
    assert [code for code, _ in warnings("bash", opening * 3000 + "§")] == ["too-large"]


@pytest.mark.parametrize(
    "source, is_wrong",
    [
        ('git v\ngit push "$v"', True),
        ("echo ${v:-main}", True),
        ("trap 'echo $v' EXIT", True),
        ("v=§; echo $v", False),
        ("for v in a; do echo $v; done", False),
        ("read -r v; echo $v", False),
        ("f() { local v; echo $v; }", False),
        (". ./settings; echo $v", True),
        (". ./settings; echo ${v:?}", False),
        ('rm -r "$V/cache"', True),
        ('rm -r "${V:?}/cache" "$OTHER"', False),
        ('git push "{{ v }}"', True),
        ("sed 's/{{ other }}/a/; s/{{ v }}/b/' §", False),
        ("echo '$v' \\$v $value; awk '{print $v}'", False),
    ],
)
def test_a_value_is_no_variable(source, is_wrong):
    expected = [("not-a-variable", source.split("\n")[-1])] * is_wrong
    assert warnings("bash", source) == expected


def test_a_value_after_a_dollar_sign_is_not_left_as_text():
    assert [code for code, _ in warnings("bash", 'echo "$§"')] == ["not-a-variable"]


@pytest.mark.parametrize("read, is_wrong", [("$BRANHC", True), ("$PATH $OTHER", False)])
def test_a_misspelt_variable_of_the_environment(read, is_wrong):
    step = script("Run", f"git push {read}", env={"BRANCH": "path"})
    found = diagnostics(workflow(step, END, inputs={"path": "str"}))
    assert [each.code for each in found] == ["not-a-variable"] * is_wrong


@pytest.mark.parametrize(
    "test, of, is_wrong",
    [
        ("[ § ]", "bool", True),
        ('[[ -d . && ! "§" ]]', "bool", True),
        ("test -n §", "bool", True),
        ("[ § = true ]", "bool", False),
        ("[ § ]", "str", False),
        ("[[ § < $limit ]]", "int", True),
        ("[[ § < $limit ]]", "str", False),
        ("[ § -lt 5 ]", "int", False),
    ],
)
def test_a_test_that_misreads_its_value(test, of, is_wrong):
    found = diagnostics(sample("bash", f"if {test}; then a; fi", of))
    assert [each.code for each in found] == ["hidden-failure"] * is_wrong


def test_a_value_in_the_environment_is_a_variable():
    step = script("Run", "echo $v", env={"v": "v"})
    assert diagnostics(workflow(step, END, inputs={"v": "str"})) == []


@pytest.mark.parametrize(
    "code, found", [('sh -c "echo $V"', ["value-as-code"]), ('sh -c "$V"', [])]
)
def test_a_value_in_the_environment_is_followed(code, found):
    text = workflow(script("Run", code, env={"V": "v"}), END, inputs={"v": "str"})
    assert [each.code for each in diagnostics(text)] == found


@pytest.mark.parametrize(
    "code, is_code",
    [
        ("subprocess.check_call('a ' + os.environ['V'], shell=True)", True),
        ("v = os.getenv('V', '')\nsubprocess.check_call(f'a {v}', shell=True)", True),
        ("eval(os.environ.get('V'))", True),
        ("subprocess.check_call(os.environ['V'], shell=True)", False),
        ("subprocess.check_call(['a', os.environ['V']])", False),
        ("subprocess.check_call('a \"$V\" ' + os.environ['W'], shell=True)", False),
    ],
)
def test_python_reads_a_value_from_the_environment(code, is_code):
    step = script("Run", code, language="python", env={"V": "v"})
    found = diagnostics(workflow(step, END, inputs={"v": "str"}))
    assert [each.code for each in found] == ["value-as-code"] * is_code
