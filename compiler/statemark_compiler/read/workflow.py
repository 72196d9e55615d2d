"""Reading one file as a workflow."""

from collections.abc import Callable

from statemark.model.text import Piece, Text
from statemark.model.workflow import Workflow
from statemark.project.files import Unreadable

from ..diagnostics import Diagnostic, Place
from ..model import Document, Origin
from .body import Draft, lines_of
from .branches import check_forks
from .foreign import read_foreign
from .headings import report_accidental_headings
from .plain.ends import add_ends, report_falls
from .plain.page import PlainPage, declared_way
from .plain.routes import Router
from .section import draft_of, read_section
from .sections import Page
from .targets import choose_verified, respell_targets
from .template.expand import expand
from .template.expansion import Expansion
from .template.tracing import Source
from .undos import add_undos

MAX_STEPS = 10_000


def read_workflow(
    name: str,
    file: str,
    read: Callable[[str], str],
    default_kind: str | None = None,
    foreign_steps: str | None = None,
) -> Document:
    """`read` gives the text of a project file. Whatever is wrong is in the diagnostics.

    With `foreign_steps` the file is ordinary Markdown, and is cut into steps in that way.
    """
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

    if foreign_steps is not None:
        document.sources = {file: text}
        read_foreign(document, text, foreign_steps)
        return document

    expansion = Expansion(read)
    expansion.directives.sources[file] = text
    expanded = expand(expansion, Source(file, text))
    document.sources = expansion.directives.sources
    document.diagnostics += expansion.problems
    if expanded is None:
        return _give_up(document)
    page = Page(expanded)
    if way := declared_way(page):
        page, document.is_plain = PlainPage(expanded, way), True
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
    openings = [
        page.lines.lines[fence.first_line - 1].lower().split()
        for each in page.sections
        for fence in (each.config, each.script, each.verify, each.undo)
        if fence
    ]
    return bool(openings) and not any("statemark" in words for words in openings)


def _give_up(document: Document, *diagnostics: Diagnostic) -> Document:
    document.diagnostics += diagnostics
    document.is_sound = document.has_signature = False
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
    if document.has_brief:
        workflow.brief = _brief(page, drafts)
    report_accidental_headings(document, drafts)
    if is_cut_short:  # what is missing may only be hidden
        document.is_sound, document.has_gaps = False, True
        for origin in (document.head, *document.origins.values()):
            origin.jumps.clear()
        document.diagnostics = [
            each for each in document.diagnostics if each.code != "dead-end"
        ]
    elif not workflow.steps and not document.unread:
        hint = 'Add steps = "##" to the title block, or give each step\'s `##` heading a fence marked `toml statemark`.'
        if isinstance(page, PlainPage):
            hint = f'With steps = "{page.way}", each heading of that kind is one.'
        document.report(
            "bad-structure", document.head, (), "The workflow has no step.", hint
        )
    if document.is_plain:
        add_ends(document)
    respell_targets(document)
    choose_verified(document)
    first = (each.id for each in plain if not each.ends_badly)
    workflow.start = workflow.start or next(first, "") or next(iter(workflow.steps), "")
    document.is_sound &= bool(workflow.steps) and not document.unread
    if document.is_sound:
        report_falls(document, plain)
    add_undos(document)


def _brief(page: Page, drafts: list[Draft]) -> Text:
    """The description, and each note under its heading."""
    pieces: list[Piece] = []
    for section, _, body, _ in drafts:
        if section.is_head or section.is_note:
            heading = page.lines.lines[section.taken[0][0]].split()[:1]
            mark = heading[0] if heading and heading[0].startswith("#") else "##"
            own = body.brief()
            if section.is_note:
                own = [f"{mark} {body.title}", *(["\n\n", *own] if own else [])]
            pieces += ["\n\n", *own] if pieces and own else own
    return Text(*lines_of(pieces))
