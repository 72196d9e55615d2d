"""Reading one section as the workflow's head, a note or a step."""

import re
from typing import Any

from statemark.errors import listing
from statemark.project.warnings import ALLOWABLE

from ..diagnostics import suggestion, unknown_allow
from ..model import Document, Origin
from .agents import read_agent_table
from .body import Body, Draft, a_step, kind_of
from .branches import attach, complete_branch, keys_of_branch
from .config import BadConfig, Config
from .declarations import read_declarations
from .dropped_fences import report_dropped_fences
from .keys import Keys, is_name, normal
from .kinds import COMMON_KEYS, KINDS, kind_for, read_step
from .outline import WAYS, default_id, unnumbered_id
from .sections import Page, Section
from .template.directives import Directives
from .undos import read_undo, refuse_undo

_HEAD_KEYS = (
    "start",
    "tags",
    "inputs",
    "outputs",
    "allow",
    "id",
    "kind",
    "steps",
    "brief",
    "agent",
)
_KIND_FOR = {
    "request": "request_action",
    "action": "request_action",
    "script": "run_script",
    "end": "finish",
    "shell": "run_script",
    "bash": "run_script",
    "command": "run_script",
    "agent": "request_action",
    "prompt": "request_action",
    "approval": "ask_human",
    "condition": "branch",
    "fork": "parallel",
    "sleep": "wait",
}


def draft_of(document: Document, section: Section, directives: Directives) -> Draft:
    origin = Origin(section.place)
    if section.is_head:
        document.head = origin
    body = Body(section, directives, document, origin)
    return Draft(section, origin, body, _config(document, section, body, origin))


def read_section(
    document: Document, page: Page, draft: Draft, default_kind: str | None
) -> None:
    section, origin, body, data = draft
    is_step = section.is_step if document.is_plain else bool(section.config)
    is_step |= section.fork is not None
    if section.is_head:
        document.has_signature = data is not None
        _read_head(document, data or {}, body)
    elif data is None:
        config = section.config.content if section.config else ""
        ids = re.findall(r"""\bid\W+([\w.-]+)""", config)
        document.unread |= {default_id(body.title), unnumbered_id(body.title), *ids}
    elif section.fork and not complete_branch(document, draft):
        document.is_sound, document.has_gaps = False, True
    elif is_step:
        _read_step(document, data, body, default_kind)
    elif kind_of(data.get("kind", "text")) == "text":
        _read_note(document, data, body)
    else:
        message = (
            "This heading is not of the kind that `steps` names, so it is no step."
        )
        hint = "Make it like the other steps' headings, or remove its config block."
        document.report("bad-structure", origin, (), message, hint)
        document.unread.add(unnumbered_id(body.title))
    if data is not None and not page.is_cut_short:
        kind = (
            kind_of(data.get("kind", default_kind))
            if is_step and not section.is_head
            else None
        )
        report_dropped_fences(document, page, section, origin, kind)
    if data is None or body.is_broken:
        document.is_sound, document.has_gaps = False, True


def _config(
    document: Document, section: Section, body: Body, origin: Origin
) -> dict[str, Any] | None:
    """None if the section's config can't be read."""
    if section.config is None or section.is_broken:
        return None if section.is_broken else {}
    content = body.fixed(section.config.content, "a config block")
    if body.is_broken:
        return None
    try:
        config = Config(section.config, content)
    except BadConfig as error:
        document.diagnostics.append(error.diagnostic)
        return None
    origin.locate = config.locate
    return config.data


def _read_allow(keys: Keys) -> None:
    keys.origin.allow = tuple(code for code in keys.texts("allow") if code in ALLOWABLE)
    for code in keys.texts("allow"):
        if code not in ALLOWABLE:
            keys.report("unknown-allow", ("allow",), *unknown_allow(code))


def _read_head(document: Document, data: dict[str, Any], body: Body) -> None:
    workflow, origin = document.workflow, document.head
    if kind_of(data.get("kind") or "workflow") != "workflow":
        hint = (
            "Steps go under `##` headings."
            if kind_of(data["kind"]) in KINDS
            else "Leave `kind` out here."
        )
        document.report(
            "unknown-kind",
            origin,
            ("kind",),
            f"The title's section can't be of kind `{data['kind']}`.",
            hint,
        )
        data = {key: value for key, value in data.items() if key in _HEAD_KEYS}
    keys = Keys(document, origin, data, _HEAD_KEYS, "A workflow")
    _read_allow(keys)
    keys.one_of("steps", WAYS, WAYS[0])
    document.has_brief = keys.flag("brief") if "brief" in data else document.is_plain
    document.agent = read_agent_table(keys)
    refuse_undo(body, "The title's section")
    workflow.title = body.title or workflow.name
    workflow.description = body.prose(warns=True)
    workflow.inputs = read_declarations(keys, "inputs", _HEAD_KEYS)
    workflow.outputs = read_declarations(keys, "outputs", _HEAD_KEYS)
    workflow.tags = tuple(dict.fromkeys(map(normal, keys.texts("tags"))))
    workflow.start = keys.name("start") or ""
    if workflow.start:
        origin.jumps.append((workflow.start, keys.path("start")))
    if any(isinstance(value, dict) for value in keys.unread):  # inputs or outputs?
        document.has_signature, document.has_gaps = False, True
    if not keys.is_whole:
        document.is_sound, document.has_gaps = False, True


def _read_note(document: Document, data: dict[str, Any], body: Body) -> None:
    keys = Keys(
        document,
        body.origin,
        data,
        ("id", "kind", "allow"),
        "A note (a section of kind `text`)",
    )
    _read_allow(keys)
    refuse_undo(body, "A note")
    body.prose(warns="kind" not in data)
    document.notes.add(keys.name("id") or default_id(body.title))
    body.section.is_note = True


def _read_step(
    document: Document, data: dict[str, Any], body: Body, default_kind: str | None
) -> None:
    origin = body.origin
    misspelt = next(
        (
            key
            for key in data
            if key == "type" or (key not in COMMON_KEYS and suggestion(key, ["kind"]))
        ),
        None,
    )
    spelling = data.get("kind", data.get(misspelt or "", default_kind))
    kind = kind_of(spelling)
    if kind == "text":
        return _read_note(document, data, body)
    if kind not in KINDS:
        if spelling is None:
            document.report(
                "missing-key",
                origin,
                (),
                "A step needs `kind`.",
                f"The kinds: {listing(KINDS)}.",
            )
        else:
            hint = suggestion(
                _KIND_FOR.get(kind, kind), KINDS, f"The kinds: {listing(KINDS)}."
            )
            document.report(
                "unknown-kind",
                origin,
                ("kind",),
                f"There is no kind `{spelling}`.",
                hint,
            )
        document.unread.add(normal(str(data.get("id") or default_id(body.title))))
        document.has_gaps = True
        return None

    known = (*kind_for(kind, body.section)[1], *COMMON_KEYS)
    if body.section.fork:
        keys = Keys(document, origin, data, keys_of_branch(known), f"A `{kind}` branch")
    else:
        keys = Keys(document, origin, data, known, a_step(kind))
    _read_allow(keys)
    origin.is_labelled_start = (
        keys.one_of("fsm_mode", ("start", "normal", "final"), "normal") == "start"
    )
    step_id = keys.name("id") or default_id(body.title)
    if not step_id:
        document.report(
            "missing-key",
            origin,
            (),
            "This heading has no letter or digit, so the step needs `id`.",
        )
    elif not is_name(step_id):
        keys.wrong(
            "id",
            "made of letters, digits, `_`, `-` and `.`",
            f'Try id = "{default_id(step_id)}".',
        )
    step = read_step(keys, body, kind, step_id)
    if body.section.fork:
        attach(document, step, keys, body)
    document.has_gaps |= not keys.is_whole
    if step_id in document.origins:
        first = document.origins[step_id].heading
        message = f"The step on line {first.line} has the id `{step_id}` too."
        document.report(
            "duplicate-id", origin, ("id",), message, "Give one of them another `id`."
        )
        document.is_sound, document.has_gaps = False, True
    else:
        document.workflow.steps[step_id], document.origins[step_id] = step, origin
        body.section.step_id = step_id
        if undo := read_undo(step, keys, body):
            document.undos[step_id] = undo
    return None
