"""A random plain workflow and its explicit twin give the same machine."""

import random
import re
from typing import NamedTuple

from kit import config
from statemark_compiler.checks import check
from statemark_compiler.emit.module import module_body
from statemark_compiler.read.workflow import read_workflow

# A title, GitHub's anchor for it, and its step's id.
TITLES = [
    ("Build", "build", "build"),
    ("Run the tests", "run-the-tests", "run_the_tests"),
    ("Fix `mypy` errors!", "fix-mypy-errors", "fix_mypy_errors"),
    ("Lint & format", "lint--format", "lint_format"),
    ("Überprüfen", "überprüfen", "überprüfen"),
    ("检查", "检查", "检查"),
    ("What's left?", "whats-left", "what_s_left"),
]
NUMBERS = [("{}. ", "{}-"), ("Step {}: ", "step-{}-"), ("Phase {} – ", "phase-{}--")]
NOT_ARROWS = ["Work.", "- input → output", "See [it](#build).", "- `x → next`"]
KINDS = ["request_action", "request_action", "run_script", "ask_human", "output"]
STRICT = "```bash statemark script\nset -eo pipefail; make\n```"
VERIFY = "```sh statemark verify\ntest -e made\n```"


class Step(NamedTuple):
    title: str
    anchor: str
    id: str
    following: str


class Twins:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.way = rng.choice(["##", "###", "numbered"])
        is_numbered = self.way == "numbered" or rng.random() < 0.3
        number, anchor = rng.choice(NUMBERS) if is_numbered else ("", "")
        titles = rng.sample(TITLES, rng.randint(1, len(TITLES)))
        following = [each[2] for each in titles[1:]] + ["finish"]
        self.steps = [
            Step(number.format(n) + title, anchor.format(n) + link, name, after)
            for n, ((title, link, name), after) in enumerate(zip(titles, following), 1)
        ]
        self.targets = set()
        self.plain = ["# T", config(steps=self.way), "Be careful."]
        self.explicit = ["# T", config(brief=True), "Be careful."]
        for step in self.steps:
            self.add(step, rng.choice(KINDS))
        if "finish" in self.targets:
            self.explicit += ["## Finish", config(kind="finish")]
        if "fail" in self.targets:
            self.explicit += ["## Fail", config(kind="finish", outcome="failed")]

    def default(self, target):
        self.targets.add(target)
        return target

    def arrow(self, step):
        """Its sign, what follows that, and the id that it means."""
        other = self.random.choice(self.steps)
        spelt, target = self.random.choice(
            [
                ("next", step.following),
                ("finish", "finish"),
                ("fail", "fail"),
                (f"[{other.title}](#{other.anchor})", other.id),
                (f"[there](#{other.id})", other.id),
            ]
        )
        return self.random.choice(["→", "->"]), spelt, self.default(target)

    def add(self, step, kind):
        mark = "###" if self.way == "###" else "##"
        self.plain.append(f"{mark} {step.title}")
        if kind in ("ask_human", "output"):
            self.plain.append(config(kind=kind))
        write = {"run_script": self.script, "output": self.output}
        keys, body = write.get(kind, self.waiting)(step, kind)
        keys = config(id=step.id, kind=kind, **keys)
        self.explicit += [f"## {step.title}", keys, *body]

    def waiting(self, step, kind):
        text = self.random.choice(NOT_ARROWS) + "\n\nSo:"
        arrows = [self.arrow(step) for _ in range(self.random.randrange(4))]
        self.plain += [text, *(f"- If so {sign} {to}" for sign, to, _ in arrows)]
        body = [f'- If so {sign} `{{{{ goto("{to}") }}}}`' for sign, _, to in arrows]
        if not arrows:
            lead = "To approve" if kind == "ask_human" else "When it is done"
            body = [f'{lead}: `{{{{ goto("{self.default(step.following)}") }}}}`']
        can_pass = not arrows or any(to != "fail" for *_, to in arrows)
        if kind == "request_action" and can_pass and self.random.random() < 0.3:
            self.plain.append(VERIFY)
            body.append(VERIFY)
        return {}, [text, *body]

    def script(self, step, _):
        self.plain.append("```bash statemark script\nmake\n```")
        ways, lines = {}, []
        for words in ("success", "failure", "exit 2"):
            if self.random.random() < 0.4:
                sign, spelt, ways[words] = self.arrow(step)
                lines.append(f"- {words} {sign} {spelt}")
        keys = {
            "timeout": 1800,
            "goto_on_success": self.default(ways.get("success", step.following)),
            "goto_on_failure": self.default(ways.get("failure", "fail")),
            "goto_on_code": {"2": ways["exit 2"]} if "exit 2" in ways else {},
        }
        self.plain += lines
        return keys, [STRICT]

    def output(self, step, _):
        self.plain.append("Said.")
        return {"next": self.default(step.following)}, ["Said."]


def checked(parts):
    document = read_workflow("w", "w.md", lambda _: "\n\n".join(parts) + "\n")
    check(document, lambda _: None)
    return document, sorted(each.code for each in document.diagnostics)


def machine(document):
    # The explicit format has no key for showing a failure in the next step's text.
    return re.sub(r" *tells_failure=True,\n", "", module_body(document.workflow))


def test_twins_give_the_same_module_and_the_same_warnings():
    compared = 0
    for seed in range(300):
        twins = Twins(seed)
        plain, found = checked(twins.plain)
        explicit, expected = checked(twins.explicit)
        assert machine(plain) == machine(explicit), seed
        if "falls-into" not in found:
            assert found == expected, seed
            compared += 1
    assert compared > 200
