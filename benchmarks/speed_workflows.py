"""The workflows of the speed benchmark, in Donna's format where Donna runs them too."""

import json
import sys
from collections.abc import Iterable
from importlib.util import module_from_spec, spec_from_file_location
from itertools import pairwise
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from .speed_timing import launch

SCRIPTS_PASSED = "The scripts have passed."
PRINTED_LINE = "one line of a very long build log, 50 bytes long."

# Stacks `depth` calls of itself, and then calls the workflow `work`.
DESCENT = """\
# Descend

```toml statemark
[inputs]
depth = "int"
```

## Decide

```toml statemark
kind = "branch"
when = [{ if = "depth > 1", goto = "deeper" }]
otherwise = "bottom"
```

## Deeper

```toml statemark
kind = "call"
workflow = "descend"
with = { depth = "depth - 1" }
goto_on_success = "done"
```

## Bottom

```toml statemark
kind = "call"
workflow = "work"
goto_on_success = "done"
```

## Done

```toml statemark
kind = "finish"
```
"""


def ring(steps: int) -> dict[str, tuple[str, str]]:
    """The two choices of each waiting step; a finish makes up the count.

    First choices lead round a ring, so a run can take any number of answers.
    Every third second choice loops back, and the others skip a step.
    """
    names = [f"part_{index}" for index in range(steps - 1)]
    onward = [*names, "done", "done"]
    return {
        name: (
            names[(index + 1) % len(names)],
            (
                names[index - 2]
                if index % 3 == 2 and name != names[-1]
                else onward[index + 2]
            ),
        )
        for index, name in enumerate(names)
    }


def instruction(name: str) -> str:
    return f"Work on `{name}` of the change."


def requests(steps: int) -> str:
    return _donna_workflow(
        _donna_step(
            name,
            f"{instruction(name)} Read the code that it touches, and run the tests.\n\n"
            f'1. If they pass: `{{{{ donna.lib.goto("{first}") }}}}`.\n'
            f'2. If the plan has to change: `{{{{ donna.lib.goto("{second}") }}}}`.',
            kind="donna.lib.request_action",
        )
        for name, (first, second) in ring(steps).items()
    )


def chain(steps: int) -> str:
    """The ring's first choices alone. Only its last step has a second, to the finish."""
    *others, last = ring(steps).items()
    choices = {name: both[:1] for name, both in others} | {last[0]: last[1]}
    return _donna_workflow(
        _donna_step(
            name,
            f"{instruction(name)} Read the code that it touches, and run the tests.\n\n"
            + " Or: ".join(f'`{{{{ donna.lib.goto("{to}") }}}}`.' for to in targets),
            kind="donna.lib.request_action",
        )
        for name, targets in choices.items()
    )


def scripts(*bodies: str) -> str:
    """Scripts in a row, which start over if one exits 3.

    A waiting step follows them, so that what they saved has to be stored.
    """
    names = [*(f"part_{index}" for index in range(len(bodies))), "review"]
    sections = [
        _donna_step(
            name,
            f"```bash donna script\n#!/usr/bin/env bash\n{body}\n```",
            kind="donna.lib.run_script",
            save_stdout_to="printed",
            goto_on_success=following,
            goto_on_failure="broken",
            **{"goto_on_code.3": "part_0"},
        )
        for body, (name, following) in zip(bodies, pairwise(names), strict=True)
    ]
    review = f'{SCRIPTS_PASSED} `{{{{ donna.lib.goto("done") }}}}`'
    sections.append(_donna_step("review", review, kind="donna.lib.request_action"))
    return _donna_workflow(
        [*sections, _donna_step("broken", "A script failed.", kind="donna.lib.finish")]
    )


def _donna_step(name: str, text: str, **config: str) -> str:
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in config.items())
    return f'## {name}\n\n```toml donna\nid = "{name}"\n{keys}```\n\n{text}\n'


def _donna_workflow(sections: Iterable[str]) -> str:
    head = (
        '# Work\n\n```toml donna\nkind = "donna.lib.workflow"\n'
        'start_operation_id = "part_0"\n```\n\nMake a change, part by part.\n'
    )
    return "\n".join(
        [head, *sections, _donna_step("done", "All is done.", kind="donna.lib.finish")]
    )


def step(name: str, config: str, text: str = "") -> str:
    return f"## {name}\n\n```toml statemark\n{config}\n```\n\n{text}\n"


def workflow(inputs: str, *steps: str, outputs: str = "") -> str:
    """The steps, and then a finish named `done`."""
    keys = f"inputs = {{ {inputs} }}\noutputs = {{ {outputs} }}"
    head = f"# Work\n\n```toml statemark\n{keys}\n```\n"
    return "\n".join([head, *steps, step("done", 'kind = "finish"', "All is done.")])


def project(scratch: Path, **workflows: str) -> Path:
    """A new project that both Donna and statemark can read."""
    root = Path(mkdtemp(dir=scratch))
    (root / "donna.toml").write_text('version = 1\nworkflow_dirs = ["./workflows"]\n')
    (root / "workflows").mkdir()
    for name, text in workflows.items():
        (root / "workflows" / f"{name}.donna.md").write_text(text)
    return root


def compiled(scratch: Path, **workflows: str) -> Path:
    root = project(scratch, **workflows)
    launch(root, "statemark", "compile")
    return root


def machine(root: Path, name: str = "work", **options: Any) -> Any:
    """An instance of a generated class."""
    path = root / "generated" / f"{name}.py"
    spec = spec_from_file_location(f"speed_{root.name}_{name}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.MACHINE(**options)
