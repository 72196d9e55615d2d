"""Give a headless agent, which may have no shell, the values that its prompt cuts short."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from statemark.engine.context import Context
from statemark.engine.heap import Key, length
from statemark.engine.live_text import resolved
from statemark.engine.render import printable, render
from statemark.engine.state import Event, State
from statemark.model.text import Value, Var
from statemark.steps.script import TAIL

# As `render` writes it, with the margin of a fence in a list or a quote.
_GAP = re.compile(
    r"\n(?P<margin>[ \t>]*)\[… (?P<size>[0-9][0-9,]*) characters left out"
    r"(?:;[^\n]*)? …\]\n(?P=margin)"
)
_EARLIER = re.compile(r"^The log has [0-9]+ earlier failures?\.$", re.MULTILINE)
_RECOGNISED_BY = 200  # characters at the end of a failed script's output

Named = tuple[str, Key]


class PromptExpander:
    """Puts the whole of each shortened value in a file, and points the prompt to it.

    With no `folder` the agent can't read files, and gets everything in the prompt.
    """

    def __init__(
        self,
        place: Context,
        history: Callable[[], Sequence[Event]],
        folder: Path | None,
    ) -> None:
        self.place, self.history, self.folder = place, history, folder
        self._files: dict[Key, Path] = {}

    def expand(self, prompt: str) -> str:
        """Return the prompt with each gap filled, or pointing to the whole value."""
        parts, end, filled = [], 0, set[Key]()
        unplaced: list[Named] = []
        for gap, values in self._gaps(prompt):
            if gap.start() < end or not values:
                continue
            (name, key), margin = values[0], gap["margin"]
            filled.update(key for _, key in values)
            if len(values) > 1:
                unplaced += values
                way = "It is one of the values at the end of this prompt"
            elif self.folder is None:
                head, tail = self._ends(key, gap)
                whole = printable(self.place.heap.text(key))
                before = prompt[end : gap.start() - len(head)]
                parts += [before, whole.replace("\n", f"\n{margin}")]
                end = gap.end() + len(tail)
                continue
            else:
                way = f"Before you answer, read all of it in `{self._file(name, key)}`"
            note = f"\n{margin}[… {gap['size']} characters left out. {way} …]\n{margin}"
            parts += [prompt[end : gap.start()], note]
            end = gap.end()
        parts.append(prompt[end:])
        offers = [
            self._offer(f"All of `{name}`", name, key)
            for name, key in dict.fromkeys(unplaced)
        ]
        return "\n\n".join(["".join(parts), *offers, *self._outputs(prompt, filled)])

    def _gaps(self, prompt: str) -> Iterator[tuple[re.Match[str], list[Named]]]:
        """Yield each gap with the values that it may stand for. Two can look alike when cut."""
        if not (gaps := list(_GAP.finditer(prompt))):
            return
        placed = self._own_gaps(gaps)
        others = [] if len(placed) == len(gaps) else list(self._values())
        for gap in gaps:
            if gap in placed:
                yield gap, [placed[gap]]
            else:
                names: dict[Key, str] = {}
                for name, key in self._fitting(gap, others):
                    names.setdefault(key, name)
                yield gap, [(name, key) for key, name in names.items()]

    def _own_gaps(self, gaps: list[re.Match[str]]) -> dict[re.Match[str], Named]:
        """Match the gaps of the step's own text, which comes last, to its holes in order."""
        place = self.place
        holes = list(self._holes())
        text = render(place, place.step.text, reword=lambda _: "")
        counts = Counter(self._fitting(gap, holes) for gap in _GAP.finditer(text))
        fits = {gap: self._fitting(gap, holes) for gap in gaps}
        placed: dict[re.Match[str], Named] = {}
        for alike, count in counts.items():
            own = [gap for gap in gaps if fits[gap] == alike][-count:]
            if len(own) == len(alike) == count:
                placed.update(zip(own, alike, strict=True))
        return placed

    def _holes(self) -> Iterator[Named]:
        place = self.place
        text, values = resolved(place, place.step.text)
        for piece in text:
            if isinstance(piece, Var) and piece.name in place.bindings:
                yield piece.name, place.bindings[piece.name]["value"]
            elif isinstance(piece, Value):
                source = piece.expr.source
                yield source, place.heap.put(values[source])

    def _fitting(
        self, gap: re.Match[str], values: Iterable[Named]
    ) -> tuple[Named, ...]:
        """Return the values that have just these two ends around just this gap."""
        found = []
        for name, key in values:
            kept, odd = divmod(length(key) - _size(gap), 2)
            if kept >= 0 and not odd:
                head, tail = self._ends(key, gap)
                if gap.string.endswith(head, 0, gap.start()) and gap.string.startswith(
                    tail, gap.end()
                ):
                    found.append((name, key))
        return tuple(found)

    def _ends(self, key: Key, gap: re.Match[str]) -> Iterator[str]:
        for each in self.place.heap.ends(key, (length(key) - _size(gap)) // 2):
            yield printable(each).replace("\n", f"\n{gap['margin']}")

    def _values(self) -> Iterator[Named]:
        """Yield every value that a prompt can show."""
        place = self.place
        yield from self._holes()
        texts = []
        for frame in place.frames():
            state = State.from_json(place.state.to_json())
            caller = Context(state, place.heap, place.load, place.options)
            caller.switch(frame)
            yield from ((name, each["value"]) for name, each in caller.bindings.items())
            texts.append((caller, caller.workflow.brief))
        for context, text in texts:
            for source, value in resolved(context, text)[1].items():
                yield source, place.heap.put(value)
        # A message may show a value of a workflow that has returned since.
        for event in reversed(self.history()):
            yield from event.get("values", {}).items()

    def _outputs(self, prompt: str, filled: set[Key]) -> Iterator[str]:
        """Offer the whole output of each failed script, of which the prompt has only the end."""
        heap, words = self.place.heap, " ".join(prompt.split())
        for name, binding in self.place.bindings.items():
            key = binding["value"]
            is_saved_here = binding.get("raw") and "step" in binding
            if is_saved_here and length(key) > TAIL and key not in filled:
                end = printable(heap.ends(key, _RECOGNISED_BY)[1]).split()
                is_cut = end and " ".join(end) in words
                if is_cut and printable(heap.text(key)).strip() not in prompt:
                    yield self._offer(
                        f"The whole output of `{binding['step']}`", name, key
                    )
        if _EARLIER.search(prompt):
            key = heap.put(self.place.failures)
            yield self._offer("All the failures", "failures", key)

    def _offer(self, what: str, name: str, key: Key) -> str:
        if self.folder is None:
            return f"{what}:\n\n{printable(self.place.heap.text(key))}"
        return f"{what}: read `{self._file(name, key)}`"

    def _file(self, name: str, key: Key) -> Path:
        assert self.folder is not None
        if key not in self._files:
            heap, stem = self.place.heap, re.sub(r"[^A-Za-z0-9_-]", "_", name)[:60]
            text, suffix = heap.text(key), "txt"
            if key[0] in "jJ":  # a tool that reads by lines would cut one long line
                with suppress(RecursionError):
                    text = json.dumps(heap.get(key), ensure_ascii=False, indent=1)
                suffix = "json"
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = self.folder / f"{len(self._files) + 1}-{stem}.{suffix}"
            file.write_text(printable(text), "utf-8", "replace")
            self._files[key] = file
        return self._files[key]


def _size(gap: re.Match[str]) -> int:
    return int(gap["size"].replace(",", ""))
