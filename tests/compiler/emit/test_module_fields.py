"""What is generated for verified steps, briefs, `value` and `when`."""

import subprocess
import sys

from statemark import ScriptResult

AWKWARD = "\"\"\" ''' \\N{x} \\ # noqa {y} <b>é</b> \u202e \\"
SOURCE = f"""\
# Awkward {AWKWARD}

```toml statemark
steps = "##"
inputs = {{ class = "int", rows = {{ type = "list", items = "str" }}, data = "json" }}
```

Never {AWKWARD} touch {{{{ run_dir() }}}} or {{{{ var("rows") }}}}.

## Import {AWKWARD}

```toml statemark
id = "import"
outputs = {{ from = "str" }}
env = {{ ROWS = "rows" }}
```

{{{{ value("rows") }}}} {{{{ value("data['a']") }}}} {{{{ value("[len(r) for r in rows]") }}}}
{{{{ value("[]") }}}} {{{{ value("None") }}}} {{{{ value("{{'n': len(rows), 'q': rows}}") }}}}
{{% call when("len(rows) > 1") %}}Many {AWKWARD}
{{% call when("data['a'] == 1") %}}One.{{% endcall %}}{{% endcall %}}
{{% call when("not rows") %}}None.{{% endcall %}}

- Done → next
- Stuck → fail

```bash statemark verify
test -e {{{{ run_dir() }}}}/{{{{ var("from") }}}}
test -n "$ROWS"
```

## Text 1

```bash statemark script
true
```

## Finish

{{{{ value("len(rows) + 1") }}}}
"""


def test_modules_and_stubs_pass_mypy_and_ruff(project):
    project.add("w", SOURCE)
    project.json("compile")
    project.json("stubs", "w", "handlers.py")
    assert "step.feedback" in project.read("handlers.py")
    for tool in (
        ["mypy", "--strict"],
        ["ruff", "check", "--ignore-noqa"],
        ["black", "--check"],
    ):
        command = [sys.executable, "-m", *tool, "generated", "handlers.py"]
        done = subprocess.run(
            command, check=False, cwd=project.root, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_index_sums_up_a_brief_as_text(project):
    project.add("w", SOURCE)
    project.json("compile")
    index = project.read("generated/README.md")
    assert ": Never " in index and "<b>" not in index and "{{" not in index
    assert r"touch \<run\_dir\> or \<rows\>." in index


def test_a_handler_gets_the_brief_and_is_asked_again_after_a_failed_check(project):
    project.add("w", SOURCE)
    module, requests = project.module("w"), []

    class Agent:
        def import_(self, step):
            requests.append(step)
            return module.ImportToText1(from_=f"try {len(requests)}")

    def check(values):
        return ScriptResult(int(values["from"] == "try 1"), stderr="not there")

    machine = module.MACHINE(scripts={"import": check, "text_1": lambda values: 0})
    run = machine.run(Agent(), class_=1, rows=["a", "b"], data={"a": 1})
    assert (run.status, run.text.strip()) == ("finished", "3")
    assert ["not there" in each.feedback for each in requests] == [False, True]
    for each in requests:
        assert each.prompt.startswith("Never ") and "One." in each.prompt
        assert "None." not in each.prompt
