"""Read a plain workflow, whose headings are steps and whose arrows are transitions.

`PlainPage` cuts the file into sections. `Router` then writes each step's defaults and arrows
into its config as keys, or into its text as `goto`s, for the reader of the explicit form.
"""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

from markdown_it.token import Token
from statemark.errors import nearest
from statemark.model.text import Goto
from statemark.project.warnings import ALLOWABLE
from statemark.steps.finish import Finish

from ..diagnostics import Place
from ..graphs import reachable
from ..model import FAILURE_KINDS, TO_APPROVE, WHEN_DONE, Document, Origin
from .arrows import Arrow, Paragraph, Targets, arrow_in, near_miss, paragraphs
from .body import SCRIPT_SECONDS, Draft, a_step
from .config import BadConfig, Config
from .forks import WAYS_ON, infer_kind, refuse_transition, repeats
from .keys import normal
from .markdown import blocks
from .sections import (
    STEP_STYLES,
    Heading,
    Page,
    Section,
    anchors,
    headings_in,
    steps_among,
    unnumbered_id,
    without_front_matter,
)
from .steps import KINDS
from .template.directives import Placeholder, Traced

_STEPS_KEY = re.compile(r"""^["']?steps["']?\s*[=:]\s*["']?(#+|\w+)""", re.MULTILINE)


def declared_style(page: Page) -> str | None:
    """The value of `steps` in the first config block. A wrong one is reported later."""
    if page.first_config is None:
        return None
    content = page.first_config.content
    try:
        data = Config(page.first_config, content).data
    except BadConfig:  # its one mistake should not bring others
        found = _STEPS_KEY.search(content)
        data = {"steps": found[1]} if found else {}
    if "steps" not in data:
        return None
    return str(data["steps"]) if data["steps"] in STEP_STYLES else "##"


_KIND_KEY = re.compile(
    r"""^[{\s]*["']?kind["']?\s*[=:]\s*["']?([\w.]*)""", re.MULTILINE
)
# No key implies these kinds, and alone they make no workflow of the explicit form.
_NEVER_IMPLIED = {"ask_human", "parallel", "set", "output", "gate", "text"}


def is_plain_by_default(page: Page) -> bool:
    """Whether the file has a marked fence, and leaves out the kinds that a plain workflow can."""
    configs = (each.config.content for each in page.sections if each.config)
    kinds = {kind for config in configs for kind in _KIND_KEY.findall(config)}
    return kinds <= _NEVER_IMPLIED and bool(
        page.first_config or any(each.script or each.verify for each in page.sections)
    )


class PlainPage(Page):
    """A page that is cut at the headings that `steps` names. Its first section is always the head."""

    def __init__(self, text: Traced, style: str) -> None:
        self.style = style
        super().__init__(text)

    def _tokens(self) -> list[Token]:
        source = without_front_matter(self.text)
        self.lines.lines = source.split("\n")
        self.source = source
        tokens = blocks(source, "heading_open", "fence")
        self.headings = headings_in(tokens)
        self.steps = {
            each.first: each for each in steps_among(self.headings, self.style)
        }
        self._level = next((each.level for each in self.steps.values()), 2)
        self.sections.append(Section("", self.place(0), is_head=True, taken=[(0, 0)]))
        return tokens

    def _heading(self, token: Token, title: str) -> None:
        assert token.map
        first, end = token.map
        head, level = self.sections[0], int(token.tag[1])
        is_step = first in self.steps
        if level == 1 and not (is_step or head.title or self.sections[1:]):
            head.title, head.place = " ".join(title.split()), self.place(first)
            head.taken.append((first, end))
        elif level <= self._level:
            section = self._section(token, title, is_head=False)
            section.is_step = is_step
            self.sections.append(section)

    def _owner_of_config(self) -> Section:
        """The section that a config block belongs to. The title block may be anywhere above the first step."""
        is_early = not (self.sections[-1].is_step or self.sections[-1].fork)
        is_first = is_early and self.sections[0].config is None
        return self.sections[0 if is_first else -1]

    def heading_of(self, section: Section) -> Heading | None:
        return self.steps.get(section.taken[0][0]) if section.is_step else None


ENDS = ("finish", "fail")
_WAITING = ("request_action", "ask_human")
_ROUTES = {"success": "goto_on_success", "failure": "goto_on_failure"}
_A_FAILURE = re.compile(
    r"((on|if)( \w+){0,2} )?(fail(s|ed|ure)|rejected|exit [0-9]+):?"
)
_THE_DEADLINE = re.compile(r"((on|at|after|past) (the |its )?)?deadline:?")
_TOO_LATE = re.compile(
    r"\b(deadline|time[sd]? ?out|expire[sd]|too late|out of time|no (answer|reply|response))\b"
)
# The key that leads on, for each kind that has one.
_NEXT_KEY = {
    kind: key
    for kind, (_, keys, _) in KINDS.items()
    for key in keys
    if key in ("goto_on_success", "next", "otherwise")
}


@dataclass
class PlainStep:
    draft: Draft
    id: str
    kind: str
    data: dict[str, Any]
    following: str = "finish"
    goes_on_by_default: bool = False
    arrows: list[tuple[Arrow, str]] = field(default_factory=list)  # with their targets

    @property
    def polls(self) -> bool:
        return self.kind == "wait" and self.draft.section.script is not None

    @property
    def ends_badly(self) -> bool:
        return self.kind == "finish" and self.data.get("outcome") == "failed"


class Router:
    """Fills in each step's kind, id and transitions."""

    def __init__(
        self, document: Document, page: PlainPage, drafts: list[Draft]
    ) -> None:
        self.document, self.page = document, page
        for draft in drafts:  # arrows are read before the keys are
            allow = (draft.data or {}).get("allow")
            codes = allow if isinstance(allow, list) else []
            draft.origin.allow = tuple(each for each in codes if each in ALLOWABLE)
        found = (self._step(each) for each in drafts if each.section.is_step)
        self.steps = [step for step in found if step.kind != "text"]
        self.notes = [
            each
            for each in drafts
            if not (each.section.is_step or (each.data or {}).get("kind") == "text")
        ]
        self.paragraphs = list(paragraphs(page.source))
        self.by_id = {step.id: step for step in self.steps}
        by_heading = {page.heading_of(each.draft.section): each for each in self.steps}
        self.anchors = anchors(page.headings)
        self.by_anchor = {
            anchor: by_heading[heading]
            for anchor, heading in self.anchors.items()
            if heading in by_heading
        }
        self.targets = Targets(
            (step.draft.body.title, step.id, anchor)
            for anchor, step in self.by_anchor.items()
        )

    def complete(self) -> list[PlainStep]:
        following = "finish"
        for step in reversed(self.steps):
            step.following = following
            following = following if step.ends_badly else step.id
        for draft in self.notes:
            self._report_idle_arrows(draft)
        for step in self.steps:
            texts = []
            for paragraph in self._paragraphs_of(step.draft):
                if arrow := arrow_in(paragraph, self.targets):
                    self._read(step, arrow)
                    # Its words may hold another arrow, as in "yes → next, no → fail".
                    if re.search("→|->", arrow.words):
                        words = f"{arrow.words} →"
                        texts.append(paragraph._replace(content=words))
                else:
                    texts.append(paragraph)
            for paragraph in texts:
                self._report_near_miss(step, paragraph)
            self._route_exhausted(step)
            if step.kind in _WAITING:
                self._route_deadline(step)
                self._offer_choices(step)
                self._report_clashing_names(step)
            else:
                self._route(step)
        return self.steps

    def _paragraphs_of(self, draft: Draft) -> list[Paragraph]:
        first, end = (
            bisect_left(self.paragraphs, line, key=lambda each: each.first)
            for line in (draft.section.taken[0][0], draft.section.end)
        )
        return self.paragraphs[first:end]

    def _report_idle_arrows(self, note: Draft) -> None:
        for paragraph in self._paragraphs_of(note):
            arrow = arrow_in(paragraph, self.targets)
            if not (arrow and arrow.is_explicit):
                continue
            if note.section.fork:
                refuse_transition(note, self._place(paragraph))
            # A description may well list the steps, with links.
            elif arrow.keyword or not note.section.is_head:
                hint = (
                    f'With steps = "{self.page.style}", only such headings are steps.'
                )
                note.body.report_idle_transition("arrow", self._place(paragraph), hint)

    def _step(self, draft: Draft) -> PlainStep:
        data = {} if draft.data is None else draft.data
        given = data.get("id")
        name = (
            normal(given) if isinstance(given, str) else unnumbered_id(draft.body.title)
        )
        if name:
            data.setdefault("id", name)
        if name in ENDS:
            data.setdefault("kind", "finish")
        kind = infer_kind(draft, data)
        if name in ENDS and kind == "finish":
            data.setdefault("outcome", "failed" if name == "fail" else "success")
        elif name in ENDS and kind != "text":
            message = f"`{name}` is an end of every plain workflow, so it can't be this step's id."
            hint = "Give the step another heading, or another `id`."
            self.document.report("bad-structure", draft.origin, (), message, hint)
        if kind in ("run_script", "gate") or (kind == "wait" and draft.section.script):
            data.setdefault("timeout", SCRIPT_SECONDS)
        # A step with `for_each` is routed as a call is.
        return PlainStep(draft, name, "call" if repeats(kind, data) else kind, data)

    def _report(
        self, code: str, step: PlainStep, paragraph: Paragraph, message: str, hint: str
    ) -> None:
        self.document.report(
            code, step.draft.origin, self._place(paragraph), message, hint
        )
        self.document.has_graph &= code == "unlinked-arrow"

    def _place(self, paragraph: Paragraph) -> Place:
        return self.page.place(paragraph.last)

    def _read(self, step: PlainStep, arrow: Arrow) -> None:
        paragraph = arrow.paragraph
        if arrow.keyword:
            target = step.following if arrow.keyword == "next" else arrow.keyword
            step.arrows.append((arrow, target))
        elif linked := self._linked(arrow.anchor or ""):
            step.arrows.append((arrow, linked))
        else:
            match = nearest(arrow.anchor or "", self.by_anchor)
            known = ", ".join(f"`#{each}`" for each in list(self.by_anchor)[:12])
            hint = f"Did you mean `#{match}`?" if match else f"The steps: {known}."
            what = (
                "is a heading, but no step"
                if arrow.anchor in self.anchors
                else "leads to no step"
            )
            if fork := self._fork_of(arrow.anchor or ""):
                what = "is a branch, which only its `parallel` step starts"
                hint = f"Link to “{fork.title}”."
            self._report(
                "unknown-target", step, paragraph, f"`#{arrow.anchor}` {what}.", hint
            )

    def _fork_of(self, anchor: str) -> Section | None:
        line = self.anchors[anchor].first if anchor in self.anchors else None
        forks = (each.fork for each in self.page.sections if each.taken[0][0] == line)
        return next(filter(None, forks), None)

    def _linked(self, anchor: str) -> str | None:
        if step := self.by_anchor.get(anchor.lower()) or self.by_id.get(anchor):
            return step.id
        return anchor if anchor in ENDS else None

    def _report_near_miss(self, step: PlainStep, paragraph: Paragraph) -> None:
        outcomes = ["deadline"] * ("deadline" in step.data)
        outcomes += ["conflict"] * ("worktree" in step.data)
        if step.kind not in _WAITING:
            outcomes += ["success", "failure", "exit"]
        arrows = [arrow for arrow, _ in step.arrows]
        is_question = step.kind == "ask_human"
        if found := near_miss(paragraph, self.targets, arrows, outcomes, is_question):
            message = "This looks like a transition, but is only text. An arrow is a list item of its own that ends in `→` and a target."
            place = self.page.place(min(found.line, paragraph.last))
            origin = step.draft.origin
            self.document.report("unlinked-arrow", origin, place, message, found.hint)

    def _route_exhausted(self, step: PlainStep) -> None:
        """Turn `- exhausted → …` into `goto_on_exhausted`."""
        for arrow, target in list(step.arrows):
            if arrow.words.lower() == "exhausted":
                step.arrows.remove((arrow, target))
                self._set_key(step, ("goto_on_exhausted",), arrow, target)
                self._hide(arrow)

    def _route_deadline(self, step: PlainStep) -> None:
        """Turn a waiting step's deadline arrow into `goto_on_deadline`, and not into a choice."""
        arrows, step.arrows = step.arrows, []
        for arrow, target in arrows:
            if _THE_DEADLINE.fullmatch(arrow.words.lower()):
                self._set_key(step, ("goto_on_deadline",), arrow, target)
                self._hide(arrow)
            else:
                step.arrows.append((arrow, target))
        if "deadline" not in step.data or "goto_on_deadline" in step.data:
            return
        for arrow, _ in step.arrows:
            if _TOO_LATE.search(arrow.words.lower()):
                message = "This looks like the deadline's route, but is a choice that someone must pick."
                text = "\n".join(arrow.paragraph.lines)
                hint = f"Write `- deadline → {text[slice(*arrow.span)]}`."
                self._report("unlinked-arrow", step, arrow.paragraph, message, hint)

    def _offer_choices(self, step: PlainStep) -> None:
        """Turn a waiting step's arrows into `goto`s. With none, its one choice leads to the next step."""
        section, directives = step.draft.section, step.draft.body.directives

        def command(target: str, place: Place, name: str | None = None) -> str:
            ends_badly = (
                self.by_id[target].ends_badly
                if target in self.by_id
                else target == "fail"
            )
            outputs = () if ends_badly and step.data.get("outputs") else None
            goto = Goto(target, outputs, None if name == target else name)
            return f"`{directives.placeholder(goto, place)}`"

        for arrow, target in step.arrows:
            paragraph = arrow.paragraph
            lines = arrow.leading_to(
                command(target, self._place(paragraph), arrow.name)
            )
            self.page.shown.update(enumerate(lines, paragraph.first))
        section.text = self.page.text_of(section)
        parts = directives.split(section.text)
        if not any(
            isinstance(each, Placeholder) and isinstance(each.piece, Goto)
            for each in parts
        ):
            step.goes_on_by_default = True
            lead = TO_APPROVE if step.kind == "ask_human" else WHEN_DONE
            choice = f"{lead}: {command(step.following, section.place)}"
            section.text = f"{section.text}\n\n{choice}".lstrip()

    def _report_clashing_names(self, step: PlainStep) -> None:
        """Report a name that could stand for two choices."""
        parts = step.draft.body.directives.split(step.draft.section.text)
        pieces = (each.piece for each in parts if isinstance(each, Placeholder))
        gotos = [each for each in pieces if isinstance(each, Goto)]
        for arrow, target in step.arrows:
            others = (each for each in gotos if each.target != target)
            if other := next(
                (each for each in others if arrow.name in (each.word, each.target)),
                None,
            ):
                message = f"The answer `{arrow.name}` could mean this choice, or the one that leads to `{other.target}`."
                hint = "Put another word before this arrow."
                self._report("bad-structure", step, arrow.paragraph, message, hint)
                return

    def _set_key(
        self, step: PlainStep, path: tuple[str, ...], arrow: Arrow, target: str
    ) -> None:
        table = step.data.setdefault(path[0], {}) if path[1:] else step.data
        if not isinstance(table, dict):
            return  # the reader of that key says so
        if path[-1] in table:
            message = f"This step has a way for that already, to `{table[path[-1]]}`."
            self._report("bad-structure", step, arrow.paragraph, message, "Keep one.")
        table[path[-1]] = target
        step.draft.origin.places[path] = self._place(arrow.paragraph)

    def _hide(self, arrow: Arrow) -> None:
        """Remove an arrow from the step's text, once it has become a key."""
        lines = range(arrow.paragraph.first, arrow.paragraph.last + 1)
        self.page.shown.update(dict.fromkeys(lines, ""))

    def _route(self, step: PlainStep) -> None:
        """Turn an automatic step's arrows into keys, and give it the default transitions."""
        data = step.data
        for arrow, target in step.arrows:
            if path := self._key_for(step, arrow):
                self._set_key(step, path, arrow, target)
            self._hide(arrow)
        step.draft.section.text = self.page.text_of(step.draft.section)
        next_key = _NEXT_KEY.get(step.kind)
        if next_key and next_key not in data and "next_operation_id" not in data:
            data[next_key], step.goes_on_by_default = step.following, True
        if next_key == "goto_on_success":
            data.setdefault("goto_on_failure", "fail")

    def _key_for(self, step: PlainStep, arrow: Arrow) -> tuple[str, ...] | None:
        words = arrow.words.lower()
        code = re.fullmatch("exit ([0-9]+)", words)
        has_one_way = _NEXT_KEY.get(step.kind) == "next"
        is_late = _THE_DEADLINE.fullmatch(words)
        if step.polls:
            if code:
                return ("goto_on_code", code[1])
            if is_late or words == "success":
                return ("goto_on_deadline" if is_late else "next",)
            message = f"A `wait` tries its script until that succeeds, so it can't go by “{arrow.words}”."
            hint = "Before its arrow write `success`, `deadline` or `exit 2`."
        elif step.kind == "wait" and "event" in step.data and is_late:
            return ("goto_on_deadline",)
        elif step.kind == "wait" and "event" in step.data:
            if not (_TOO_LATE.search(words) or _A_FAILURE.fullmatch(words)):
                return ("next",)
            message = f"A `wait` goes on when its event comes, so it can't go by “{arrow.words}”."
            hint = "For an event that doesn't come in time, write `deadline` before the arrow."
        elif step.kind == "wait" and (is_late or _A_FAILURE.fullmatch(words)):
            message = "A `wait` with no script has one way on, which it takes when its `duration` is over."
            hint = "Remove this arrow, or give the step a script and a `deadline`."
        elif has_one_way and not (is_late or _A_FAILURE.fullmatch(words)):
            return ("next",)
        elif has_one_way:
            message = (
                f"{a_step(step.kind)} has one way on, which it takes when all is well."
            )
            hint = "Remove this arrow. A gate that rejects goes back or stops for a person; a script step can route a failure."
        elif step.kind in ("branch", "finish"):
            message = f"{a_step(step.kind)} takes no arrow."
            hint = (
                "Remove it."
                if step.kind == "finish"
                else "Its ways go in `when` and `otherwise`."
            )
        elif step.kind not in _NEXT_KEY:
            return None  # an unknown kind, which is reported as such
        elif words in _ROUTES:
            return (_ROUTES[words],)
        elif words == "conflict" and step.kind in ("parallel", "call"):
            return ("goto_on_conflict",)
        elif code and step.kind == "run_script":
            return ("goto_on_code", code[1])
        elif repeats(str(step.data["kind"]), step.data):
            message = f"A step with `for_each` can't go by “{arrow.words}”."
            hint = WAYS_ON
        else:
            right = "`success` or `failure`"
            if step.kind == "run_script":
                right = "`success`, `failure` or `exit 2`"
            elif "worktree" in step.data:
                right = "`success`, `failure` or `conflict`"
            message = f"{a_step(step.kind)} reads no words, so it can't go by “{arrow.words}”."
            hint = f"Before its arrow write {right}."
        self._report("bad-structure", step, arrow.paragraph, message, hint)
        return None


def add_ends(document: Document) -> None:
    """Add the steps `finish` and `fail`, if the workflow uses them without writing them."""
    steps, origins = document.workflow.steps, document.origins
    named = {to for each in document.all_origins() for to, _ in each.jumps}
    for end in (
        Finish(id="finish", title="Finish"),
        Finish(id="fail", title="Fail", outcome="failed"),
    ):
        if end.id in named and end.id not in (*steps, *document.unread):
            steps[end.id], origins[end.id] = end, Origin(document.head.heading)


def report_fall_throughs(document: Document, plain: list[PlainStep]) -> None:
    """Report a default transition that is likely wrong, such as success falling into a repair step."""
    steps = document.workflow.steps
    by_failure: dict[str, bool] = {document.workflow.start: False}
    for step in steps.values():
        for edge in step.edges():
            if edge.target != step.id:
                is_failure = edge.kind in FAILURE_KINDS
                by_failure[edge.target] = (
                    by_failure.get(edge.target, True) and is_failure
                )

    failing: dict[str, str] = {}  # each failure so far, in words, by where it leads
    for each in plain:
        for edge in steps[each.id].edges():
            if edge.kind in FAILURE_KINDS:
                nouns = {"deadline": "the deadline", "conflict": "a conflict"}
                noun = nouns.get(edge.kind, "a failure")
                failing.setdefault(edge.target, f"{noun} of `{each.id}`")
        following = steps.get(each.following)
        if not each.goes_on_by_default:
            _report_next_into_repair(document, each)
            continue
        if following and not following.ends and following.id in failing:
            message = (
                f"When `{each.id}` goes well, the run would fall into `{following.id}`,"
                f" which is where {failing[following.id]} leads."
            )
        elif by_failure.get(each.id):
            is_late = failing.get(each.id, "").startswith("the deadline")
            message = f"Only a {'deadline' if is_late else 'failure'} leads to `{each.id}`, and it does not say how the run goes on."
        else:
            continue
        may_fail = _NEXT_KEY.get(each.kind) == "goto_on_success" or each.polls
        lead = "- success" if may_fail else "- Then"
        hint = f"Add `{lead} → finish`, `{lead} → fail`, `{lead} → next`, or such an arrow with a link."
        if each.kind == "branch":
            hint = "Give it `otherwise`."
        document.report("falls-into", each.draft.origin, (), message, hint)
        document.has_graph = False


def _report_next_into_repair(document: Document, step: PlainStep) -> None:
    """Report a `next` that leads into the repair step which another arrow of its step names."""
    arrows = [arrow for arrow, target in step.arrows if target == step.following]
    by_next = next((each for each in arrows if each.keyword == "next"), None)
    if not (by_next and any(each.anchor for each in arrows)):
        return
    steps = {
        key: each for key, each in document.workflow.steps.items() if key != step.id
    }

    def onward(name: str) -> list[str]:
        edges = steps[name].edges() if name in steps else ()
        return [each.target for each in edges if each.kind not in FAILURE_KINDS]

    reached = reachable([step.following], onward) & steps.keys()
    if any(steps[name].ends and not steps[name].ends_badly for name in reached):
        return  # it may be a report, which is wanted either way
    message = f"`next` is `{step.following}`, where another arrow of `{step.id}` leads, and which only goes back or fails."
    hint = f"Write `- {by_next.words} → finish`, or a link to the step that is meant."
    document.report("falls-into", step.draft.origin, (), message, hint)
    document.has_graph = False
