"""Read one file as a workflow, and finish what needs all its steps to be known."""

from collections.abc import Callable, Collection, Iterator

from statemark.errors import listing
from statemark.model.text import Piece, Text
from statemark.model.workflow import DONE, Workflow
from statemark.project.files import Unreadable
from statemark.steps.for_each import ForEach
from statemark.steps.routes import retargeted
from statemark.steps.verified_action import VerifiedAction

from ..diagnostics import Diagnostic, Place, suggestion
from ..model import Document, Origin
from ..spelling import as_typed, meant
from .body import Draft, lines_of
from .forks import check_forks
from .ordinary import read_ordinary
from .plain import (
    PlainPage,
    Router,
    add_ends,
    declared_style,
    is_plain_by_default,
    report_fall_throughs,
)
from .section_reader import draft_of, read_section
from .sections import RULE_HINT, Page, Section
from .steps import add_undos
from .template import expand
from .template.directives import Source
from .template.scanner import Expansion

MAX_STEPS = 10_000


def read_workflow(
    name: str,
    file: str,
    read: Callable[[str], str],
    default_kind: str | None = None,
    ordinary_steps: str | None = None,
    is_in_folder: bool = False,
) -> Document:
    """Read a file, putting whatever is wrong in the document's diagnostics.

    `read` gives the text of a project file. With `ordinary_steps` the file is ordinary
    Markdown, and is cut into steps in that way. Only in a workflow folder may a plain one
    leave out `steps`.
    """
    workflow = Workflow(name=name, title=name, start="")
    document = Document(file, {}, workflow, Origin(Place(file)))
    try:
        text = read(file)
    except Unreadable as error:
        is_about_content = error.code in ("too-large", "bad-encoding")
        code = error.code if is_about_content else "bad-structure"
        hint = "Save it as UTF-8." if code == "bad-encoding" else None
        place = Place(file, error.line)
        return _give_up(document, Diagnostic(place, code, error.message, hint))
    except OSError as error:
        message = f"Can't read the file: {error.strerror}."
        return _give_up(document, Diagnostic(Place(file), "bad-encoding", message))
    if ordinary_steps is not None:
        document.sources = {file: text}
        read_ordinary(document, text, ordinary_steps)
        return document

    expansion = Expansion(read)
    expansion.directives.sources[file] = text
    expanded = expand(expansion, Source(file, text))
    document.sources = expansion.directives.sources
    document.diagnostics += expansion.problems
    if expanded is None:
        return _give_up(document)
    page = Page(expanded)
    style = declared_style(page)
    if is_in_folder and not (style or _is_donna(page)) and is_plain_by_default(page):
        style = "##"
    if style:
        page, document.is_plain = PlainPage(expanded, style), True
    document.diagnostics += page.problems
    document.is_donna = _is_donna(page)
    workflow.unsets_on_failure, workflow.strict_values = True, not document.is_donna
    steps = [
        each
        for each in page.sections
        if each.is_step or each.fork or (each.config and not each.is_head)
    ]
    if len(steps) > MAX_STEPS:
        message = (
            f"The workflow has {len(steps):,} steps, past the limit of {MAX_STEPS:,}."
        )
        hint = "Split it into workflows that `call` each other."
        return _give_up(
            document, Diagnostic(steps[MAX_STEPS].place, "too-large", message, hint)
        )
    _read_page(document, page, expansion, default_kind)
    return document


def _is_donna(page: Page) -> bool:
    fences = [fence for each in page.sections for fence in each.marked_fences]
    return bool(fences) and all(each.is_donna for each in fences)


def _give_up(document: Document, *diagnostics: Diagnostic) -> Document:
    document.diagnostics += diagnostics
    document.has_graph = document.has_signature = False
    return document


def _read_page(
    document: Document, page: Page, expansion: Expansion, default_kind: str | None
) -> None:
    workflow = document.workflow
    is_cut_short = page.is_cut_short or any(
        each.code == "bad-structure" for each in expansion.problems
    )
    if not any(section.is_head for section in page.sections) and not is_cut_short:
        message, hint = "The workflow has no title.", "Start it with `# A title`."
        document.report("bad-structure", document.head, (), message, hint)
    drafts = [draft_of(document, each, expansion.directives) for each in page.sections]
    plain = (
        Router(document, page, drafts).complete() if isinstance(page, PlainPage) else []
    )
    for draft in drafts:
        read_section(document, page, draft, default_kind)
    check_forks(document, drafts)
    if isinstance(page, PlainPage) and page.style == "###":
        workflow.groups = tuple(_groups(drafts))
    if document.has_brief:
        workflow.brief = _brief(page, drafts, dict(workflow.groups))
    report_accidental_headings(document, drafts)
    if is_cut_short:  # what is missing may only be hidden
        document.skip_path_checks()
        for origin in document.all_origins():
            origin.jumps.clear()
        document.diagnostics = [
            each for each in document.diagnostics if each.code != "dead-end"
        ]
    elif not workflow.steps and not document.unread:
        hint = 'Add steps = "##" to the title block, or give each step\'s `##` heading a fence marked `toml statemark`.'
        if isinstance(page, PlainPage):
            hint = f'With steps = "{page.style}", each heading of that kind is one.'
        document.report(
            "bad-structure", document.head, (), "The workflow has no step.", hint
        )
    if document.is_plain:
        add_ends(document)
    respell_targets(document)
    choose_verified(document)
    first = (each.id for each in plain if not each.ends_badly)
    workflow.start = workflow.start or next(first, "") or next(iter(workflow.steps), "")
    document.has_graph &= bool(workflow.steps) and not document.unread
    if document.has_graph:
        report_fall_throughs(document, plain)
    add_undos(document)


def _groups(drafts: list[Draft]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each `##` heading that has steps under it, with their ids."""
    found: list[tuple[str | None, list[str]]] = []
    for section, _, body, _ in drafts:
        if section.level < 3 or section.is_head:
            is_group = section.level == 2 and not section.is_head
            found.append((body.title if is_group else None, []))
        elif section.step_id and found:
            found[-1][1].append(section.step_id)
    return ((heading, tuple(steps)) for heading, steps in found if heading and steps)


def _brief(page: Page, drafts: list[Draft], groups: Collection[str]) -> Text:
    """The description, and each note under its heading. A heading that only groups steps is left out."""
    pieces: list[Piece] = []
    for section, _, body, _ in drafts:
        if section.is_head or section.is_note:
            heading = page.lines.lines[section.taken[0][0]].split()[:1]
            mark = heading[0] if heading and heading[0].startswith("#") else "##"
            own = body.brief()
            if section.is_note and (own or body.title not in groups):
                own = [f"{mark} {body.title}", *(["\n\n", *own] if own else [])]
            pieces += ["\n\n", *own] if pieces and own else own
    return Text(*lines_of(pieces))


def respell_targets(document: Document) -> None:
    """Give each transition its step's own spelling of the id.

    The id itself stays, as runs, snapshots and handlers know the step by it."""
    workflow = document.workflow
    origins = document.all_origins()
    ids = {*workflow.steps, *document.unread, *document.notes}
    typed = set(map(as_typed, ids))
    right = {
        target: meant(target, ids)
        for origin in origins
        for target, _ in origin.jumps
        if target not in ids and as_typed(target) in typed
    }
    if not right:
        return
    workflow.start = right.get(workflow.start, workflow.start)
    for origin in origins:
        origin.jumps = [(right.get(to, to), where) for to, where in origin.jumps]
    for name, step in workflow.steps.items():
        workflow.steps[name] = retargeted(step, lambda to: right.get(to, to))


def choose_verified(document: Document) -> None:
    """Fill in `verify_on`. By default it has each choice that is no failed end."""
    steps = document.workflow.steps
    for step in steps.values():
        if not isinstance(step, VerifiedAction):
            continue
        if step.branch_of or isinstance(step, ForEach):
            step.verify_on = (DONE,)
            continue
        origin = document.origins[step.id]
        named = [
            step.choice_names.get(each) or meant(each, step.choices)
            for each in step.verify_on
        ]
        for target in (each for each in named if each not in step.choices):
            hint = suggestion(
                target, step.choices, f"They are: {listing(step.choices)}."
            )
            message = f"`{target}` is none of this step's choices."
            document.report("unknown-target", origin, ("verify_on",), message, hint)
        _report_shared_targets(document, step)
        step.verify_on = tuple(
            target
            for target in step.choices
            if target in named
            or not (named or (target in steps and steps[target].ends_badly))
        )
        if document.has_graph and not (step.verify_on or named):
            message = (
                "This check never runs: each choice leads straight to a failed end."
            )
            hint = "Add a way on, such as `- Otherwise → next`, or name a choice in `verify_on`."
            document.report("bad-structure", origin, (), message, hint)


def _report_shared_targets(document: Document, step: VerifiedAction) -> None:
    """Report a `verify_on` with only one of two choices that share a target, which a check can't tell apart."""
    listed, targets = step.verify_on, step.choice_names
    for name in (each for each in listed if each in targets):
        target = targets[name]
        others = [n for n, to in targets.items() if to == target and n not in listed]
        if others and target not in listed:
            message = f"The check can't guard `{name}` without {listing(others)}, since they lead to the same step."
            hint = f'To guard them all, write "{target}" here. Otherwise lead `{others[0]}` to a step of its own, which may be of kind `output` and go on to `{target}`.'
            origin = document.origins[step.id]
            document.report("bad-structure", origin, ("verify_on",), message, hint)


def report_accidental_headings(document: Document, drafts: list[Draft]) -> None:
    """Report each `---` that makes a heading of the sentence above it, to some effect."""
    cut: tuple[Section, Origin] | None = None  # the section that the sentence is in
    for section, origin, _, _ in drafts:
        if section.rule is None or cut is None:
            cut = section, origin
            continue
        (above, its_origin), effect = cut, ""
        if section.config:
            if not above.config and not above.is_head:
                effect = (
                    ", which becomes the step's title in place of the heading before."
                )
            cut = section, origin
        elif section.is_step:
            effect = ", and so a step."
        elif (above.config or above.is_step or above.fork) and not above.is_head:
            effect = ". That ends the step, so no run shows that text or what follows."
            origin = its_origin
        if effect:
            message = f"This rule makes a heading of the text above it{effect}"
            document.report(
                "accidental-heading", origin, section.rule, message, RULE_HINT
            )
