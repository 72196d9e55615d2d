"""Which shell commands the guard takes for a `resolve`."""

import pytest
from statemark_cli.agents.shell import calls_in
from statemark_cli.arguments import command_name


def resolves(script):
    script = script.replace("IT", "statemark resolve r1.1")
    return "resolve" in map(command_name, calls_in(script))


@pytest.mark.parametrize(
    "script",
    [
        'out="$(IT --note "user said (yes)")"',
        "$(which statemark) resolve r1.1",
        '"$(command -v statemark)" resolve r1.1',
        '"$(git rev-parse --show-toplevel)/bin/statemark" resolve r1.1',
        "cd x && bash <<EOF\nIT\nEOF",
        "cat <<EOF | bash\nIT\nEOF",
        "cat <<EOF\nRun `IT`.\nEOF",
        "cat <<EOF; IT\na\nEOF",
        "echo 'IT' | sh",
        "echo IT | sh",
        "printf 'IT\\n' | sh",
        "bash <<< 'IT'",
        "bash -ce 'IT'",
        "bash -c 'cd /a; .venv/bin/IT'",
        "script --command='IT'",
        "eval 'IT'",
        "</dev/null IT",
        "ls && statemark 2>&1 resolve r1.1",
        "cat > a <<'END-NOTE'\nit's\nEND-NOTE\nIT",
        "echo $'it\\'s'; IT",
        "micromamba run -n git IT",
        "direnv exec . IT",
        "flock /tmp/lock IT",
        "flock /srv/statemark sh -c 'IT'",
        "uv run --with statemark sh -c 'IT'",
        "expect -c 'spawn IT'",
        "IT --note 'never closed",
        "bash <<'EOF'\nIT\nEOF",
        "trap 'IT' EXIT",
        "echo `IT`",
        "if true; then time IT; fi",
        "$(" * 50 + "IT" + ")" * 50,
    ],
)
def test_a_call(script):
    assert resolves(script)


@pytest.mark.parametrize(
    "script",
    [
        "cat > a <<'END-NOTE'\nIT\n`IT`\nEND-NOTE",
        "bash test.sh && git commit -m 'IT'",
        "sh -c 'echo IT'",
        "gh pr create --body 'IT'",
        "statemark next r1.1 done note='Ask for IT'",
        "advice='IT'",
        "ls # IT",
        "export advice='ask; IT'",
        "[ \"$a\" = 'IT' ]",
        "git commit -m \"$(cat <<'EOF'\nIt's done (1).\nIT\nEOF\n)\"",
    ],
)
def test_a_mention(script):
    assert not resolves(script)
