"""Read each kind of step from its keys. `KINDS` lists the kinds, with their keys and readers."""

import re
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import statemark as sm
from statemark.errors import Refused, listing
from statemark.model.expressions import Computed, Constant
from statemark.model.script import Script
from statemark.model.types import JSON
from statemark.model.values import conform
from statemark.model.workflow import DONE, FAIL, Step
from statemark.project.settings import SIZES, is_model_name, is_role_name
from statemark.steps.function import Function
from statemark.steps.undo import Undo, UndoFunction, undo_id

from ..diagnostics import suggestion
from ..expressions.types import ExpressionProblem
from ..model import Document, Expression, KeyPath, Mention, Origin, Where
from .body import SCRIPT_SECONDS, Body, Role, a_step, read_script
from .keys import Keys, is_name, normal, read_declarations
from .sections import Section

ROUTES = ("goto_on_success", "goto_on_failure")


_OF_A_POLL = ("every", "deadline", "goto_on_deadline", "goto_on_code", "timeout", "env")
_NOT_FOR_AN_EVENT = {"duration", *_OF_A_POLL} - {"deadline", "goto_on_deadline"}


class StepReader:
    """Reads one step. Each method that is named for a kind gives that kind's own fields."""

    def __init__(self, keys: Keys, body: Body) -> None:
        self.keys, self.body = keys, body
        self.document, self.origin = keys.document, keys.origin

    def report(self, code: str, where: Where, message: str, hint: str | None) -> None:
        self.document.report(code, self.origin, where, message, hint)

    def target(self, keys: Keys, key: str, required: bool = False) -> str:
        if self.body.section.fork and key in (*ROUTES, "next"):
            return FAIL if key == "goto_on_failure" else DONE
        # A misplaced `goto` is the missing transition, and has been reported.
        if required and not (key == "next" and self.body.has_misplaced_goto):
            keys.require(key)
        target = keys.name(key)
        if target:
            self.origin.jumps.append((target, keys.path(key)))
        elif required or key in keys.data:
            self.document.has_graph = False
        return target or ""

    def routes(self) -> dict[str, str | None]:
        return {
            "goto_on_success": self.target(self.keys, "goto_on_success", True),
            "goto_on_failure": self.target(self.keys, "goto_on_failure") or None,
        }

    def worktrees(self, needs_parallel: bool = False) -> dict[str, Any]:
        keys = self.keys
        has_worktrees = keys.flag("worktree")
        if has_worktrees and needs_parallel and not keys.is_guess("worktree"):
            keys.require("parallel")
        target = self.target(keys, "goto_on_conflict") or None
        if target and not has_worktrees and keys.is_valid:
            message = "Only worktrees can conflict, and this step has none."
            hint = "Add worktree = true, or remove this transition."
            self.report("missing-key", keys.path("goto_on_conflict"), message, hint)
        return {"worktree": has_worktrees, "goto_on_conflict": target}

    def refuse_retries_if_irreversible(self, retries: int) -> None:
        if retries and self.keys.data.get("irreversible") is True:
            hint = "Only a person may repeat such a step."
            self.keys.wrong("retries", "0 on an irreversible step", hint)

    def expression(self, source: str, path: KeyPath) -> Expression:
        # libcst is slow to import, and many workflows have no expression.
        from ..expressions.parser import parse

        try:
            expression = parse(source, path)
        except ExpressionProblem as problem:
            self.report(problem.code, path, problem.message, problem.hint)
            self.document.has_lost_values = True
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
                self.report(
                    "bad-template",
                    place,
                    f"This step has no output `{name}`.",
                    hint,
                )
            if first.setdefault(goto.target, listed) != listed:
                message = f"An earlier `goto` to `{goto.target}` lists other outputs."
                self.report(
                    "bad-template",
                    place,
                    message,
                    "Give both the same `outputs`.",
                )
        if not first and not self.body.is_broken:
            self.document.has_graph = False
            if "goto" in self.keys.advised:
                return
            hint = 'Add a choice such as {{ goto("next_step") }} to its text, or make it a `finish`.'
            self.report(
                "dead-end",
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
            "retries": keys.integer("retries", 0, retries),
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
            self.report(
                "missing-script",
                (),
                "A `run_script` step needs a script.",
                hint,
            )
        fields["script"] = fields["script"] or Script()
        self.refuse_retries_if_irreversible(fields["retries"])
        routes = self.routes_by_code()
        self.document.has_graph &= keys.is_valid
        saves = {key: keys.name(key) for key in ("save_stdout_to", "save_stderr_to")}
        return (
            fields
            | saves
            | {key: self.target(keys, key, True) for key in ROUTES}
            | {
                "goto_on_code": routes,
                "retry_on": self.retry_on(),
                "tells_failure": self.document.is_plain and not self.body.section.fork,
            }
        )

    def retry_on(self) -> str:
        keys = self.keys
        choice: str = keys.one_of("retry_on", ("transient", "failure"), "transient")
        if choice == "failure" and keys.data.get("irreversible") is True:
            hint = "Only a person may repeat such a step."
            keys.wrong("retry_on", "left out of an irreversible step", hint)
        elif choice == "failure":
            keys.require("retries")
        return choice

    def deadline(self) -> dict[str, Any]:
        keys = self.keys
        if keys.is_guess("goto_on_deadline"):
            self.document.has_graph = False
        elif "goto_on_deadline" in keys.data and "duration" not in keys.data:
            keys.require("deadline")
        if "deadline" in keys.data and keys.data.get("irreversible") is True:
            hint = "When its time is up, nobody would know whether it has been done."
            keys.wrong("deadline", "left out of an irreversible step", hint)
        return {
            "deadline": keys.seconds("deadline", None),
            "goto_on_deadline": self.target(keys, "goto_on_deadline") or None,
        }

    def wait(self) -> dict[str, Any]:
        keys = self.keys
        route = {"next": self.target(keys, "next", True)}
        if "event" in keys.data:
            if self.body.section.script:
                keys.wrong("event", "left out of a `wait` that has a script")
            for key in _NOT_FOR_AN_EVENT & keys.data.keys():
                keys.wrong(key, "left out of a `wait` that has an `event`")
            return route | {"event": keys.name("event")}
        if "outputs" in keys.data:
            keys.wrong("outputs", "left out of a `wait` that has no `event`")
        if self.body.section.script is None:
            if "duration" not in keys.data and keys.is_valid:
                message = "A `wait` step needs a `duration`, an `event`, or a script to wait for."
                hint = 'Add duration = "10m", event = "paid", or a fence marked `bash statemark script` and a `deadline`.'
                self.report("missing-key", (), message, hint)
            extra = [each for each in _OF_A_POLL if each in keys.data]
            if extra and "duration" in keys.data:
                keys.wrong(extra[0], "left out of a `wait` that has no script")
            return route | {"duration": keys.seconds("duration", 0, may_be_zero=True)}
        if "duration" in keys.data:
            hint = "`every` is the pause between its tries, and `deadline` how long it tries."
            keys.wrong("duration", "left out of a `wait` that has a script", hint)
        elif "goto_on_deadline" not in keys.data:
            keys.require("deadline")
        fields = self.script_fields("poll", retries=0)
        routes = self.routes_by_code()
        self.document.has_graph &= keys.is_valid
        return (
            route
            | {key: fields[key] for key in ("script", "env", "timeout")}
            | {"every": keys.seconds("every", 30), "goto_on_code": routes}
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
        self.document.has_graph &= keys.is_valid
        return {"when": when, "otherwise": self.target(keys, "otherwise", True)}

    def set_values(self) -> dict[str, Any]:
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
            keys.is_valid = False  # that may be its rules
        if not rules and fields["script"] is None and keys.is_valid:
            hint = "Add [[rules]] with a `require`, or a fence marked `bash statemark script`."
            self.report("missing-key", (), "A gate needs a rule or a script.", hint)
            self.document.has_lost_values = True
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
            keys.is_valid = False
        elif "workflow" in keys.data:
            keys.wrong("workflow_from", "left out when `workflow` is given")
        elif chosen := names["workflow_from"]:
            self.origin.mentions.append(
                Mention(chosen, "expression", keys.path("workflow_from"))
            )
        values, for_each = self.computed("with"), self.computed("for_each")
        if (
            "for_each" in keys.data
            and keys.is_valid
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
            "parallel": keys.integer("parallel", 1, None),
            "save": save,
            **self.worktrees(needs_parallel=True),
            **self.routes(),
        }

    def function(self) -> dict[str, Any]:
        keys = self.keys
        takes = tuple(dict.fromkeys(map(normal, keys.texts("reads"))))
        self.origin.mentions += [
            Mention(name, "expression", keys.path("reads")) for name in takes
        ]
        is_irreversible = keys.data.get("irreversible") is True
        retries = keys.integer("retries", 0, 0 if is_irreversible else 2)
        self.refuse_retries_if_irreversible(retries)
        if "save_error_to" in keys.data:
            keys.require("goto_on_failure")
        return {
            "takes": takes,
            "retries": retries,
            "retry_delay": keys.seconds("retry_delay", None, may_be_zero=True),
            "save_error_to": keys.name("save_error_to"),
            **self.routes(),
        }

    def parallel(self) -> dict[str, Any]:
        """The fork's own fields. Its branches add themselves as they are read."""
        keys = self.keys
        return {
            "branches": (),
            "limit": keys.integer("limit", 1, None),
            "need": keys.integer("need", 1, None),
            "save_failed_to": keys.name("save_failed_to"),
            **self.worktrees(),
            **self.routes(),
        }

    def finish(self) -> dict[str, Any]:
        outcome = self.keys.one_of("outcome", ("success", "failed"), "success")
        if outcome == "failed" and "with" in self.keys.data:
            self.keys.wrong(
                "with", "left out of a failed finish, which returns nothing"
            )
        self.document.has_lost_values |= (
            not self.keys.is_valid or "failed" in self.keys.unread
        )
        return {"outcome": outcome, "values": self.computed("with")}


TOOLS = ("read", "edit", "shell", "web")
_EFFORTS = ("low", "medium", "high")
# The field of a step for each key.
_FIELDS = {key: key for key in ("model", "tools", "effort", "role", "session")}
_FIELDS["timeout"] = "agent_timeout"
AGENT_KEYS = (*_FIELDS, "agent")


def read_agent_table(keys: Keys) -> dict[str, Any]:
    table = keys.table("agent")
    return _agent_fields(
        keys.inner(table, tuple(_FIELDS), "`[agent]`", keys.path("agent"))
    )


def read_agent(keys: Keys, is_verified: bool) -> dict[str, Any]:
    """Read the agent's settings, a step's own over its workflow's. Beside a `verify`, `timeout` is the check's."""
    own, table = _agent_fields(keys, has_timeout=not is_verified), read_agent_table(
        keys
    )
    for key, field in _FIELDS.items():
        if field in own and field in table:
            keys.wrong(key, "given once, but `agent` has it too")
    fields = keys.document.agent | table | own
    if session := fields.get("session"):
        role = keys.document.session_roles.setdefault(session, fields.get("role"))
        if role != fields.get("role"):
            first = f"the role `{role}`" if role else "no role"
            keys.wrong(
                "session",
                f"one agent's, but an earlier step of `{session}` has {first}",
                "Give both steps the same `role`, or this one a `session` of its own.",
            )
    return fields


def _agent_fields(keys: Keys, has_timeout: bool = True) -> dict[str, Any]:
    fields = {
        "model": _model(keys),
        "tools": _tools(keys),
        "effort": (
            keys.one_of("effort", _EFFORTS, "") if "effort" in keys.data else None
        ),
        "role": _agent_name(keys, "role", "reviewer"),
        "session": _agent_name(keys, "session", "author"),
        "agent_timeout": keys.seconds("timeout", None) if has_timeout else None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _agent_name(keys: Keys, key: str, example: str) -> str | None:
    wanted = f'a name of letters, digits, `_` and `-`, such as "{example}"'
    name: str | None = keys.get(key, is_role_name, wanted, None)
    return name


def _model(keys: Keys) -> str | None:
    wanted = f"one of {listing(SIZES)}, or an agent's own name for a model"
    name: str | None = keys.get("model", is_model_name, wanted, None)
    if name and name not in SIZES:
        for size in get_close_matches(name.lower(), SIZES, n=1, cutoff=0.8):
            keys.wrong("model", wanted, f"Did you mean `{size}`?")
    return name


def _tools(keys: Keys) -> tuple[str, ...] | None:
    if "tools" not in keys.data:
        return None
    given = keys.texts("tools")
    for name in (each for each in given if each not in TOOLS):
        hint = suggestion(name, TOOLS, f"`{name}` is none of them.")
        keys.wrong("tools", f"some of {listing(TOOLS)}", hint)
    return tuple(each for each in TOOLS if each in given)


COMMON_KEYS = ("id", "kind", "allow", "max_visits", "goto_on_exhausted", "fsm_mode")
_DEADLINE = ("deadline", "goto_on_deadline")
WORKTREE_KEYS = ("worktree", "goto_on_conflict")
_SCRIPT_KEYS = ("timeout", "retries", "retry_delay", "env")

# A kind's class, its own keys, and the reader of its own fields.
KindReader = tuple[type[Step], tuple[str, ...], Callable[[StepReader], dict[str, Any]]]
KINDS: dict[str, KindReader] = {
    "request_action": (
        sm.RequestAction,
        ("outputs", "irreversible", *_DEADLINE, *AGENT_KEYS),
        StepReader.waiting,
    ),
    "ask_human": (sm.AskHuman, ("outputs", *_DEADLINE), StepReader.waiting),
    "run_script": (
        sm.RunScript,
        (
            *ROUTES,
            "goto_on_code",
            "save_stdout_to",
            "save_stderr_to",
            "outputs",
            *_SCRIPT_KEYS,
            "retry_on",
            "irreversible",
        ),
        StepReader.run_script,
    ),
    "function": (
        sm.Function,
        (
            *ROUTES,
            "reads",
            "outputs",
            "save_error_to",
            "retries",
            "retry_delay",
            "undo",
            "irreversible",
        ),
        StepReader.function,
    ),
    "wait": (
        sm.Wait,
        ("next", "duration", "event", "outputs", *_OF_A_POLL),
        StepReader.wait,
    ),
    "output": (sm.Output, ("next",), StepReader.output),
    "branch": (sm.Branch, ("when", "otherwise"), StepReader.branch),
    "set": (sm.Set, ("with", "next"), StepReader.set_values),
    "gate": (sm.Gate, ("next", "rules", *_SCRIPT_KEYS), StepReader.gate),
    "call": (
        sm.Call,
        (
            "workflow",
            "workflow_from",
            "with",
            "save",
            "for_each",
            "parallel",
            "save_failed_to",
            "save_error_to",
            "outputs",
            *ROUTES,
            *WORKTREE_KEYS,
        ),
        StepReader.call,
    ),
    "parallel": (
        sm.Parallel,
        ("limit", "need", "save_failed_to", *ROUTES, *WORKTREE_KEYS),
        StepReader.parallel,
    ),
    "finish": (sm.Finish, ("outcome", "with"), StepReader.finish),
}
STEP_KEYS = {*COMMON_KEYS, *(key for _, keys, _ in KINDS.values() for key in keys)}


def kind_for(kind: str, section: Section) -> KindReader:
    if kind == "request_action" and section.verify:
        keys = (*KINDS[kind][1], "verify_on", "retries", "env")
        return sm.VerifiedAction, keys, StepReader.verified_action
    return KINDS[kind]


def read_step(keys: Keys, body: Body, kind: str, step_id: str) -> Step:
    reader = StepReader(keys, body)
    step_class, own_keys, read_fields = kind_for(kind, body.section)
    outputs = read_declarations(keys, "outputs", (*own_keys, *COMMON_KEYS))
    if keys.is_guess("goto_on_exhausted"):
        keys.document.has_graph = False
    elif "goto_on_exhausted" in keys.data:
        keys.require("max_visits")
    if body.section.script and kind not in ("run_script", "gate", "wait"):
        body.refuse_script(a_step(kind))
    if body.section.verify and kind != "request_action":
        body.refuse_verify(a_step(kind))
    waits = step_class.waits_for is not None
    step = step_class(
        id=step_id,
        title=body.title,
        text=body.text(kind, waits, step_class.shows_text, reader.expression),
        outputs=outputs,
        irreversible=keys.flag("irreversible"),
        max_visits=keys.integer("max_visits", 1, None),
        goto_on_exhausted=reader.target(keys, "goto_on_exhausted") or None,
        **reader.deadline(),
        **(
            read_agent(keys, bool(body.section.verify))
            if kind == "request_action"
            else {}
        ),
        **read_fields(reader),
    )
    if waits:
        reader.check_choices(step)
    return step


_WHO_MAY = "Only a `run_script`, a `request_action` or a `function` step is undone."


def refuse_undo(body: Body, owner: str) -> None:
    if body.section.undo:
        body.report(
            "bad-structure",
            body.section.undo.place,
            f"{owner} can't have an undo.",
            _WHO_MAY,
        )


def read_undo(step: Step, keys: Keys, body: Body) -> tuple[Step, Origin] | None:
    """Read a step's undo as a step of its own, to which no transition leads."""
    fence, name = body.section.undo, undo_id(step.id)
    title = f"Undo: {step.title}"
    if isinstance(step, Function):
        if fence:
            hint = f"Set undo = true, and give the handlers a method `{name}`."
            body.report(
                "bad-structure",
                fence.place,
                "A function is undone by a function.",
                hint,
            )
        if not keys.flag("undo"):
            return None
        origin = Origin(keys.origin.at(keys.path("undo")), allow=keys.origin.allow)
        takes = tuple(dict.fromkeys([*step.takes, *step.outputs]))
        origin.mentions += [
            Mention(each, "expression", origin.heading) for each in takes
        ]
        return UndoFunction(id=name, title=title, undoes=step.id, takes=takes), origin
    if fence is None or step.kind not in ("run_script", "request_action"):
        refuse_undo(body, a_step(step.kind))
        return None
    origin = Origin(fence.place, allow=keys.origin.allow)
    own = Body(replace(body.section, title=""), body.directives, body.document, origin)
    script = read_script(own, fence, "undo") or Script()
    body.is_broken |= own.is_broken
    env = getattr(step, "env", {})
    origin.mentions += [Mention(each, "script", fence.place) for each in env.values()]
    timeout = getattr(step, "timeout", SCRIPT_SECONDS)
    undo = Undo(
        id=name, title=title, undoes=step.id, script=script, env=env, timeout=timeout
    )
    return undo, origin


def add_undos(document: Document) -> None:
    """Put each undo right after its step. This is done last, so that no real step loses its id."""
    workflow, steps = document.workflow, {}
    for name, step in workflow.steps.items():
        steps[name] = step
        if name not in document.undos:
            continue
        undo, origin = document.undos[name]
        if undo.id in workflow.steps:
            message = f"`{undo.id}` is the id of the undo of `{name}`."
            document.report(
                "duplicate-id",
                document.origins[undo.id],
                ("id",),
                message,
                "Give this step another `id`.",
            )
        else:
            step.undo, steps[undo.id], document.origins[undo.id] = undo.id, undo, origin
    workflow.steps = steps
