"""Read one section as the workflow's head, a note or a step, and report fences that do nothing."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, NamedTuple

from statemark.errors import listing
from statemark.project.warnings import ALLOWABLE

from ..diagnostics import suggestion, unknown_allow
from ..discovery import MARKERS
from ..model import Document, Origin
from .body import Body, Draft, a_step, kind_of
from .config import BadConfig, Config
from .forks import (
    attach,
    complete_branch,
    complete_item,
    for_each_item,
    keys_of_branch,
    keys_with_for_each,
    repeats,
)
from .keys import Keys, is_name, normal, read_declarations
from .sections import (
    CONFIG_LANGUAGES,
    STEP_STYLES,
    Fence,
    Page,
    Section,
    default_id,
    unnumbered_id,
)
from .steps import (
    COMMON_KEYS,
    KINDS,
    STEP_KEYS,
    kind_for,
    read_agent_table,
    read_step,
    read_undo,
    refuse_undo,
)
from .template.directives import Directives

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
    "worktree",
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
    """Parse a section's config block."""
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
        document.skip_path_checks()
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
        document.skip_path_checks()


def _config(
    document: Document, section: Section, body: Body, origin: Origin
) -> dict[str, Any] | None:
    """The section's config, or None if it can't be parsed."""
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
    keys.one_of("steps", STEP_STYLES, STEP_STYLES[0])
    document.has_brief = keys.flag("brief") if "brief" in data else document.is_plain
    document.agent = read_agent_table(keys)
    refuse_undo(body, "The title's section")
    workflow.title = body.title or workflow.name
    workflow.description = body.prose(warns=True)
    workflow.inputs = read_declarations(keys, "inputs", _HEAD_KEYS)
    workflow.outputs = read_declarations(keys, "outputs", _HEAD_KEYS)
    workflow.tags = tuple(dict.fromkeys(map(normal, keys.texts("tags"))))
    workflow.worktree = keys.flag("worktree")
    workflow.start = keys.name("start") or ""
    if workflow.start:
        origin.jumps.append((workflow.start, keys.path("start")))
    if any(isinstance(value, dict) for value in keys.unread):  # inputs or outputs?
        document.has_signature, document.has_lost_values = False, True
    if not keys.is_valid:
        document.skip_path_checks()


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
        kinds = f"The kinds: {listing(KINDS)}."
        if spelling is None:
            document.report("missing-key", origin, (), "A step needs `kind`.", kinds)
        else:
            message = f"There is no kind `{spelling}`."
            hint = suggestion(_KIND_FOR.get(kind, kind), KINDS, kinds)
            document.report("unknown-kind", origin, ("kind",), message, hint)
        document.unread.add(normal(str(data.get("id") or default_id(body.title))))
        document.has_lost_values = True
        return None

    known = keys_with_for_each(
        kind, data, (*kind_for(kind, body.section)[1], *COMMON_KEYS)
    )
    if repeats(kind, data) and not body.section.fork:
        complete_item(body, kind, data)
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
    if repeats(kind, data):
        step = for_each_item(step, keys, body)
    if body.section.fork:
        attach(document, step, keys, body)
    document.has_lost_values |= not keys.is_valid
    if step_id in document.origins:
        first = document.origins[step_id].heading
        message = f"The step on line {first.line} has the id `{step_id}` too."
        document.report(
            "duplicate-id", origin, ("id",), message, "Give one of them another `id`."
        )
        document.skip_path_checks()
    else:
        document.workflow.steps[step_id], document.origins[step_id] = step, origin
        body.section.step_id = step_id
        if undo := read_undo(step, keys, body):
            document.undos[step_id] = undo
    return None


_SCRIPT_LANGUAGE = re.compile(r"(ba|z|da|k)?sh|shell|py(thon3?)?")
_ROLES = {"script": "script", "verify": "check", "undo": "undo"}
_COMMENT = re.compile(r"(?<!`)(<!--.*?(-->|\Z)|<pre\b.*?</pre>)", re.DOTALL)
_FENCE_LINE = re.compile(r"([\s>*+\d.)-]*|.*>|.*: ?)(`{2,}|~{3,}|'{3})([^`]*)(`*)")


class Dropped(NamedTuple):
    """A fence that is meant as a config block or a script, but that Markdown makes mere text."""

    line: int
    role: str  # script, check, undo or config block
    cause: str
    hint: str
    may_be_example: bool = False


def report_dropped_fences(
    document: Document, page: Page, section: Section, origin: Origin, kind: str | None
) -> None:
    """Report the section's `Dropped` fences. `kind` is None for a section that is no step."""
    for found in (*_unmarked(page, section, kind), *_unparsed(page, section)):
        if not found.may_be_example or _has_use_for(found.role, section, kind):
            effect = "is never read" if found.role == "config block" else "never runs"
            message = f"This {found.role} {effect}: {found.cause}."
            place = page.place(found.line)
            document.report("dropped-fence", origin, place, message, found.hint)


def _has_use_for(role: str, section: Section, kind: str | None) -> bool:
    if role == "config block":
        return kind == "gate" or not section.config
    if kind == "request_action" and role == "script":
        return section.is_step or bool(section.fork)  # the script would decide its kind
    return kind in ("request_action", "run_script", "gate", "wait")


def intended_role(info: str) -> str | None:
    """What a fence is marked as, if one of its words is `statemark` or nearly so."""
    # Not `title="statemark"`, nor a file's name.
    words = re.findall(r"[^\W_]+", re.sub(r"\S*(=|\w[./]\w)\S*", "", info.lower()))
    pairs = map("".join, pairwise(words))
    if not any(get_close_matches(word, MARKERS, cutoff=0.8) for word in words) and not (
        set(MARKERS).intersection(pairs)
    ):
        return None
    close = (each for word in words for each in get_close_matches(word, _ROLES, 1, 0.8))
    is_script = words[0] not in CONFIG_LANGUAGES and _SCRIPT_LANGUAGE.match(words[0])
    return _ROLES.get(next(close, ""), "script" if is_script else "config block")


def _unmarked(page: Page, section: Section, kind: str | None) -> Iterator[Dropped]:
    for fence, info in section.plain_fences:
        marked = intended_role(info)
        if role := marked or _role_without_marker(page, fence, info, section, kind):
            is_known = fence.language in CONFIG_LANGUAGES or _SCRIPT_LANGUAGE.fullmatch(
                fence.language
            )
            word = {name: word for word, name in _ROLES.items()}.get(role, "")
            language = fence.language if is_known else "bash" if word else "toml"
            opening = f"{language} statemark {word}".strip()
            hint = f"Mark it `{opening}`. If it is only an example, mark it `text`."
            cause = f"a fence marked `{info}` is only text"
            yield Dropped(fence.first_line - 1, role, cause, hint, not marked)
            continue
        # The end of a marked fence closes one that was left open before it.
        lines = enumerate(fence.content.split("\n"), fence.first_line)
        inner = [each for each in lines if each[1].startswith(("```", "~~~"))]
        if len(inner) == 1 and (role := intended_role(inner[0][1])):
            cause = "the fence before it is not closed"
            yield Dropped(inner[0][0], role, cause, "Close that fence.")


def _role_without_marker(
    page: Page, fence: Fence, info: str, section: Section, kind: str | None
) -> str | None:
    if _SCRIPT_LANGUAGE.fullmatch(fence.language):
        last = info.lower().split()[-1]
        # Some editors mark every shell example `shell script`.
        if last in _ROLES and info.lower() != "shell script":
            return _ROLES[last]
        return "script" if kind == "gate" and not section.script else None
    if fence.language not in CONFIG_LANGUAGES or section.is_head:
        return None
    try:
        data = Config(fence, fence.content).data
    except BadConfig:
        return None
    if not data or data.keys() - STEP_KEYS or str(data.get("kind", "set")) not in KINDS:
        return None
    above = page.lines.lines[section.taken[0][1] : fence.first_line - 1]
    guards = data.get("kind") in ("gate", "ask_human") or "irreversible" in data
    is_meant = kind == "gate" or guards or not "".join(above).strip()
    return "config block" if is_meant else None


def _unparsed(page: Page, section: Section) -> Iterator[Dropped]:
    """Marked fences that Markdown doesn't take for fences."""
    closer = ""
    for number, line in _prose(page, section):
        match = _FENCE_LINE.fullmatch(line)
        if closer:
            if match and match[2].startswith(closer) and not match[3].strip():
                closer = ""
        elif re.match(r"( {4}|\t)\s*##? ", line):
            return  # it shows a whole workflow, indented
        elif match:
            before, markup, info, end = match.groups()
            is_alone = not re.search(r"[^\s>*+\d.)-]", before)
            is_fence = markup.startswith(("```", "~~~")) and is_alone and not end
            closer = markup if is_fence else ""
            # On one line, with no code after the marks, it is only mentioned.
            if end and len(info.split()) < 4 or not (role := intended_role(info)):
                continue
            if not is_fence:
                hint = f"Start a line of its own with ```{' '.join(info.split()[:3])}"
                yield Dropped(number, role, "Markdown sees no fence here", hint)
            elif "    " in before.expandtabs(4):
                hint = "Remove the indentation. To show an example, put it in a longer fence."
                yield Dropped(number, role, "its fence is indented", hint, True)
            else:
                hint = "Put a blank line between the HTML and the fence."
                yield Dropped(number, role, "its fence is inside an HTML block", hint)


def _prose(page: Page, section: Section) -> Iterator[tuple[int, str]]:
    """The section's numbered lines, without its fences, HTML comments and `<pre>`."""
    first = section.taken[0][0]
    lines = page.lines.lines[first : section.end]
    for start, stop in section.fenced:
        lines[start - first : stop - first] = [""] * (stop - start)
    text = _COMMENT.sub(lambda match: "\n" * match[0].count("\n"), "\n".join(lines))
    return enumerate(text.split("\n"), first)
