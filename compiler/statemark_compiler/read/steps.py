"""Reading the fields that are particular to each kind of step."""

import re
from typing import Any

import statemark as sm
from statemark.errors import Refused, listing
from statemark.model.expressions import Computed, Constant
from statemark.model.text import Script
from statemark.model.types import JSON
from statemark.model.values import conform
from statemark.model.workflow import DONE, FAIL, Step

from ..diagnostics import suggestion
from ..model import Expression, KeyPath, Mention
from .body import Body
from .keys import Keys, is_name, normal
from .script_body import Role, read_script

ROUTES = ("goto_on_success", "goto_on_failure")


class StepReader:
    """Each method named for a kind gives that kind's own fields."""

    def __init__(self, keys: Keys, body: Body) -> None:
        self.keys, self.body = keys, body
        self.document, self.origin = keys.document, keys.origin

    def target(self, keys: Keys, key: str, required: bool = False) -> str:
        if self.body.section.fork and key in ROUTES:
            return DONE if key == ROUTES[0] else FAIL
        # A misplaced `goto` is the missing transition, and has been reported.
        if required and not (key == "next" and self.body.has_misplaced_goto):
            keys.require(key)
        target = keys.name(key)
        if target:
            self.origin.jumps.append((target, keys.path(key)))
        elif required or key in keys.data:
            self.document.is_sound = False
        return target or ""

    def expression(self, source: str, path: KeyPath) -> Expression:
        from ..expressions.parsing import ExpressionProblem, parse

        try:
            expression = parse(source, path)
        except ExpressionProblem as problem:
            self.document.report(
                problem.code, self.origin, path, problem.message, problem.hint
            )
            self.document.has_gaps = True
            return Expression(source, key=path, type=JSON)
        self.origin.expressions.append(expression)
        self.origin.mentions += [
            Mention(name, "is-set" if name in expression.tests else "expression", path)
            for name in expression.names
        ]
        return expression

    def condition(self, keys: Keys, key: str) -> Expression:
        keys.require(key)
        source = keys.text(key)
        return self.expression(source, keys.path(key)) if source else Expression("")

    def computed(self, key: str) -> dict[str, Computed]:
        values: dict[str, Computed] = {}
        for name, value in self.keys.table(key).items():
            if not is_name(name):
                self.keys.wrong(
                    key, "named with letters, digits, `_`, `-` and `.`", None, name
                )
            elif isinstance(value, str):
                values[name] = self.expression(value, self.keys.path(key, name))
            else:
                try:
                    values[name] = Constant(conform(JSON, value, name))
                except Refused:
                    self.keys.wrong(
                        key,
                        "an expression in quotes, or a value that JSON can hold",
                        None,
                        name,
                    )
                    values[name] = Expression("", type=JSON)
        return values

    def check_choices(self, step: Step) -> None:
        first: dict[str, set[str]] = {}
        for goto, place in self.body.gotos:
            listed = set(step.outputs if goto.outputs is None else goto.outputs)
            for name in sorted(listed - step.outputs.keys()):
                hint = suggestion(name, step.outputs, "Declare it under [outputs].")
                self.document.report(
                    "bad-template",
                    self.origin,
                    place,
                    f"This step has no output `{name}`.",
                    hint,
                )
            if first.setdefault(goto.target, listed) != listed:
                message = f"An earlier `goto` to `{goto.target}` lists other outputs."
                self.document.report(
                    "bad-template",
                    self.origin,
                    place,
                    message,
                    "Give both the same `outputs`.",
                )
        if not first and not self.body.is_broken:
            self.document.is_sound = False
            if "goto" in self.keys.advised:
                return
            hint = 'Add a choice such as {{ goto("next_step") }} to its text, or make it a `finish`.'
            self.document.report(
                "dead-end",
                self.origin,
                (),
                f"Step `{step.id}` waits for an answer, but offers no `goto`.",
                hint,
            )

    def script_fields(
        self, role: Role, retries: int, timeout: float = 60
    ) -> dict[str, Any]:
        keys, env = self.keys, self.keys.names("env")
        for variable, name in env.items():
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
                keys.wrong(
                    "env", "named with ASCII letters, digits and `_`", None, variable
                )
            if name.isdigit() or not is_name(name):
                hint = f"`env` passes values of the run. Set a fixed {variable} in the script itself."
                keys.wrong("env", "the name of a value", hint, variable)
                continue
            self.origin.mentions.append(
                Mention(name, "script", keys.path("env", variable))
            )
        section = self.body.section
        fence = section.verify if role == "verify" else section.script
        return {
            "script": read_script(self.body, fence, role),
            "env": env,
            "timeout": keys.seconds("timeout", timeout),
            "retries": keys.whole("retries", 0, retries),
            "retry_delay": keys.seconds("retry_delay", 1, may_be_zero=True),
        }

    def waiting(self) -> dict[str, Any]:
        return {}

    def verified_action(self) -> dict[str, Any]:
        mentions, before = self.origin.mentions, len(self.origin.mentions)
        fields = self.script_fields(
            "verify", retries=2, timeout=sm.VerifiedAction.timeout
        )
        self.origin.verified, mentions[before:] = mentions[before:], []
        del fields["retry_delay"]
        if self.keys.data.get("verify_on") == []:
            self.keys.wrong("verify_on", "a list of at least one choice")
        return fields | {"verify_on": tuple(map(normal, self.keys.texts("verify_on")))}

    def routes_by_code(self) -> dict[int, str]:
        keys = self.keys
        routes = {}
        for code, target in keys.names("goto_on_code").items():
            self.origin.jumps.append((target, keys.path("goto_on_code", code)))
            if re.fullmatch(r"-?[0-9]{1,3}", code) and 0 < abs(int(code)) < 256:
                routes[int(code)] = target
            else:
                hint = "Exit 0 takes `goto_on_success`. In TOML, every key below [goto_on_code] belongs to it."
                keys.wrong("goto_on_code", "an exit code from 1 to 255", hint, code)
                self.origin.jumps.pop()
                keys.data.setdefault(code, target)
        return routes

    def run_script(self) -> dict[str, Any]:
        keys, fields = self.keys, self.script_fields("step", retries=0)
        if fields["script"] is None and "env" not in keys.advised:
            hint = "Add a fence marked `bash statemark script`. One marked only `bash` is text."
            self.document.report(
                "missing-script",
                self.origin,
                (),
                "A `run_script` step needs a script.",
                hint,
            )
        fields["script"] = fields["script"] or Script()
        if fields["retries"] and keys.data.get("irreversible") is True:
            keys.wrong(
                "retries",
                "0 on an irreversible step",
                "Only a person may repeat such a step.",
            )
        routes = self.routes_by_code()
        self.document.is_sound &= keys.is_whole
        saves = {key: keys.name(key) for key in ("save_stdout_to", "save_stderr_to")}
        return (
            fields
            | saves
            | {key: self.target(keys, key, True) for key in ROUTES}
            | {
                "goto_on_code": routes,
                "tells_failure": self.document.is_plain and not self.body.section.fork,
            }
        )

    def output(self) -> dict[str, Any]:
        return {"next": self.target(self.keys, "next", True)}

    def branch(self) -> dict[str, Any]:
        keys = self.keys
        keys.require("when")
        arms = keys.tables("when", ("if", "goto"), "An entry of `when`")
        if keys.data.get("when") == []:
            keys.wrong("when", "a list of at least one condition")
        when = tuple(
            sm.When(self.condition(arm, "if"), self.target(arm, "goto", True))
            for arm in arms
        )
        self.document.is_sound &= keys.is_whole
        return {"when": when, "otherwise": self.target(keys, "otherwise", True)}

    def assign(self) -> dict[str, Any]:
        self.keys.require("with")
        return {
            "values": self.computed("with"),
            "next": self.target(self.keys, "next", True),
        }

    def gate(self) -> dict[str, Any]:
        keys, fields = self.keys, self.script_fields("gate", retries=2)
        rules = []
        for rule in keys.tables(
            "rules", ("require", "message", "layer", "blame"), "A rule"
        ):
            require, blame = self.condition(rule, "require"), rule.name("blame")
            if blame and require.tree and blame not in require.reads:
                hint = suggestion(
                    blame, require.reads, f"It reads: {listing(require.reads)}."
                )
                rule.wrong("blame", "a value that the rule reads", hint)
            message = rule.text("message") or f"`{require.source}` does not hold."
            rules.append(
                sm.Rule(
                    require,
                    message,
                    rule.one_of("layer", ("validation", "business"), "business"),
                    blame,
                )
            )
        if not rules and any(isinstance(each, list) for each in keys.unread):
            keys.is_whole = False  # that may be its rules
        if not rules and fields["script"] is None and keys.is_whole:
            hint = "Add [[rules]] with a `require`, or a fence marked `bash statemark script`."
            self.document.report(
                "missing-key", self.origin, (), "A gate needs a rule or a script.", hint
            )
            self.document.has_gaps = True
        return fields | {"rules": tuple(rules), "next": self.target(keys, "next", True)}

    def call(self) -> dict[str, Any]:
        keys = self.keys
        names = {
            key: keys.name(key)
            for key in ("workflow", "workflow_from", "save_failed_to", "save_error_to")
        }
        if "workflow_from" not in keys.data:
            keys.require("workflow")
        elif keys.is_guess("workflow") or keys.is_guess("workflow_from"):
            keys.is_whole = False
        elif "workflow" in keys.data:
            keys.wrong("workflow_from", "left out when `workflow` is given")
        elif chosen := names["workflow_from"]:
            self.origin.mentions.append(
                Mention(chosen, "expression", keys.path("workflow_from"))
            )
        values, for_each = self.computed("with"), self.computed("for_each")
        if (
            "for_each" in keys.data
            and keys.is_whole
            and (len(for_each) != 1 or for_each.keys() & values.keys())
        ):
            keys.wrong(
                "for_each",
                'one input that `with` does not give, and its list: { file = "files" }',
            )
        if names["save_failed_to"] and not keys.is_guess("save_failed_to"):
            keys.require("for_each")
        if "parallel" in keys.data and not keys.is_guess("parallel"):
            keys.require("for_each")
        save = keys.names("save")
        saved = {*save, *names.values(), *self.document.unread_words}
        for name in keys.table("outputs").keys() - saved:
            keys.wrong(
                "outputs", "a value that this step saves", "Add it to `save`.", name
            )
        return names | {
            "values": values,
            "for_each": for_each,
            "parallel": keys.whole("parallel", 1, None),
            "save": save,
            "goto_on_success": self.target(keys, "goto_on_success", True),
            "goto_on_failure": self.target(keys, "goto_on_failure") or None,
        }

    def function(self) -> dict[str, Any]:
        keys = self.keys
        takes = tuple(dict.fromkeys(map(normal, keys.texts("reads"))))
        self.origin.mentions += [
            Mention(name, "expression", keys.path("reads")) for name in takes
        ]
        is_irreversible = keys.data.get("irreversible") is True
        retries = keys.whole("retries", 0, 0 if is_irreversible else 2)
        if retries and is_irreversible:
            hint = "Only a person may repeat such a step."
            keys.wrong("retries", "0 on an irreversible step", hint)
        if "save_error_to" in keys.data:
            keys.require("goto_on_failure")
        return {
            "takes": takes,
            "retries": retries,
            "retry_delay": keys.seconds("retry_delay", None, may_be_zero=True),
            "save_error_to": keys.name("save_error_to"),
            "goto_on_success": self.target(keys, "goto_on_success", True),
            "goto_on_failure": self.target(keys, "goto_on_failure") or None,
        }

    def parallel(self) -> dict[str, Any]:
        """Its branches add themselves, as they are read."""
        keys = self.keys
        return {
            "branches": (),
            "limit": keys.whole("limit", 1, None),
            "need": keys.whole("need", 1, None),
            "save_failed_to": keys.name("save_failed_to"),
            "goto_on_success": self.target(keys, "goto_on_success", True),
            "goto_on_failure": self.target(keys, "goto_on_failure") or None,
        }

    def finish(self) -> dict[str, Any]:
        outcome = self.keys.one_of("outcome", ("success", "failed"), "success")
        if outcome == "failed" and "with" in self.keys.data:
            self.keys.wrong(
                "with", "left out of a failed finish, which returns nothing"
            )
        self.document.has_gaps |= not self.keys.is_whole or "failed" in self.keys.unread
        return {"outcome": outcome, "values": self.computed("with")}
