"""Reading one file as a workflow."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

from statemark.errors import listing
from statemark.model.workflow import Workflow
from statemark.project.files import Unreadable
from statemark.project.settings import WARNINGS

from ..diagnostics import Diagnostic, Place, suggestion
from ..model import Document, Origin
from .body import Body, a_step
from .config import BadConfig, Config
from .declarations import read_declarations
from .dropped_fences import report_dropped_fences
from .headings import report_accidental_headings
from .keys import Keys, is_name, is_word_character, normal
from .sections import Page, Section
from .steps import COMMON_KEYS, KINDS, StepReader
from .targets import respell_targets
from .template.directives import Directives
from .template.expand import expand
from .template.expansion import Expansion
from .template.tracing import Source

MAX_STEPS = 10_000
_HEAD_KEYS = ("start", "tags", "inputs", "outputs", "allow", "id", "kind")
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
}


def read_workflow(
    name: str, file: str, read: Callable[[str], str], default_kind: str | None = None
) -> Document:
    """`read` gives the text of a project file. Whatever is wrong is in the diagnostics."""
    workflow = Workflow(name=name, title=name, start="")
    document = Document(file, {}, workflow, Origin(Place(file)))
    try:
        text = read(file)
    except Unreadable as error:
        code = (
            error.code
            if error.code in ("too-large", "bad-encoding")
            else "bad-structure"
        )
        hint = "Save it as UTF-8." if code == "bad-encoding" else None
        return _give_up(
            document, Diagnostic(Place(file, error.line), code, error.message, hint)
        )
    except OSError as error:
        return _give_up(
            document,
            Diagnostic(
                Place(file), "bad-encoding", f"Can't read the file: {error.strerror}."
            ),
        )

    expansion = Expansion(read)
    expansion.directives.sources[file] = text
    expanded = expand(expansion, Source(file, text))
    document.sources = expansion.directives.sources
    document.diagnostics += expansion.problems
    if expanded is None:
        return _give_up(document)
    page = Page(expanded)
    document.diagnostics += page.problems
    steps = [
        section for section in page.sections if not section.is_head and section.config
    ]
    if len(steps) > MAX_STEPS:
        message = (
            f"The workflow has {len(steps):,} steps, past the limit of {MAX_STEPS:,}."
        )
        hint = "Split it into workflows that `call` each other."
        return _give_up(
            document, Diagnostic(steps[MAX_STEPS].place, "too-large", message, hint)
        )

    is_cut_short = page.is_cut_short or any(
        each.code == "bad-structure" for each in expansion.problems
    )
    if not any(section.is_head for section in page.sections) and not is_cut_short:
        document.report(
            "bad-structure",
            document.head,
            (),
            "The workflow has no title.",
            "Start it with `# A title`.",
        )
    origins = [
        _read_section(document, page, section, expansion.directives, default_kind)
        for section in page.sections
    ]
    report_accidental_headings(document, page.sections, origins)
    respell_targets(document)
    if is_cut_short:  # what is missing may only be hidden
        document.is_sound, document.has_gaps = False, True
        for origin in (document.head, *document.origins.values()):
            origin.jumps.clear()
        document.diagnostics = [
            each for each in document.diagnostics if each.code != "dead-end"
        ]
    elif not workflow.steps and not document.unread:
        hint = "A step is a `##` heading with a fence marked `toml statemark` below it."
        document.report(
            "bad-structure", document.head, (), "The workflow has no step.", hint
        )
    workflow.start = workflow.start or next(iter(workflow.steps), "")
    document.is_sound &= bool(workflow.steps) and not document.unread
    return document


def _give_up(document: Document, *diagnostics: Diagnostic) -> Document:
    document.diagnostics += diagnostics
    document.is_sound = document.has_signature = False
    return document


def default_id(title: str) -> str:
    words = (
        "".join(chars)
        for is_word, chars in groupby(title.lower(), is_word_character)
        if is_word
    )
    return normal("_".join(words))


def _read_section(
    document: Document,
    page: Page,
    section: Section,
    directives: Directives,
    default_kind: str | None,
) -> Origin:
    origin = Origin(section.place)
    if section.is_head:
        document.head = origin
    body = Body(section, directives, document, origin)
    data = _config(document, section, body, origin)
    if section.is_head:
        document.has_signature = data is not None
        _read_head(document, data or {}, body)
    elif data is None:
        ids = re.findall(
            r"""\bid\W+([\w.-]+)""", section.config.content if section.config else ""
        )
        document.unread |= {default_id(body.title), *ids}
    elif section.config is None:
        _read_note(document, {}, body)
    else:
        _read_step(document, data, body, default_kind)
    if data is not None and not page.is_cut_short:
        is_step = section.config and not section.is_head
        kind = _kind(data.get("kind", default_kind)) if is_step else None
        report_dropped_fences(document, page, section, origin, kind)
    if data is None or body.is_broken:
        document.is_sound, document.has_gaps = False, True
    return origin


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


def _kind(spelling: object) -> str:
    return str(spelling).removeprefix("donna.lib.")


def _read_allow(keys: Keys) -> None:
    keys.origin.allow = tuple(code for code in keys.texts("allow") if code in WARNINGS)
    for code in keys.texts("allow"):
        if code not in WARNINGS:
            hint = suggestion(
                code,
                WARNINGS,
                f"Errors can't be allowed. The warnings: {listing(WARNINGS)}.",
            )
            keys.report(
                "bad-config",
                ("allow",),
                f"`{code}` is not the code of a warning.",
                hint,
            )


def _read_head(document: Document, data: dict[str, Any], body: Body) -> None:
    workflow, origin = document.workflow, document.head
    if _kind(data.get("kind") or "workflow") != "workflow":
        hint = (
            "Steps go under `##` headings."
            if _kind(data["kind"]) in KINDS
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
    body.prose(warns="kind" not in data)
    document.notes.add(keys.name("id") or default_id(body.title))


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
    kind = _kind(spelling)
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

    keys = Keys(document, origin, data, (*KINDS[kind][1], *COMMON_KEYS), a_step(kind))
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
    step = StepReader(keys, body).read(kind, step_id)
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
    return None
