"""Giving a headless agent the rest of what its prompt cuts short. It may have no shell."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from statemark.engine.context import Context
from statemark.engine.heap import Key, length
from statemark.engine.live_text import resolved
from statemark.engine.render import printable
from statemark.engine.state import Event, State
from statemark.kinds.scripted import TAIL

# As `render` writes it.
_GAP = re.compile(r"\n\[… ([0-9][0-9,]*) characters left out(?:;[^\n]*)? …\]\n")
_EARLIER = re.compile(r"^The log has [0-9]+ earlier failures?\.$", re.MULTILINE)
_RECOGNISED_BY = 200  # characters at the end of a failed script's output


class Completion:
    """With no `folder` the agent can't read files, and gets everything in the prompt."""

    def __init__(
        self,
        place: Context,
        history: Callable[[], Sequence[Event]],
        folder: Path | None,
    ) -> None:
        self.place, self.history, self.folder = place, history, folder
        self._files: dict[Key, Path] = {}

    def of(self, prompt: str) -> str:
        """The prompt, with a way to the rest in each gap."""
        parts, end, filled = [], 0, set()
        for gap in _GAP.finditer(prompt):
            if gap.start() >= end and (found := self._cut_at(prompt, gap)):
                name, key, head, tail = found
                filled.add(key)
                if self.folder is None:
                    before = prompt[end : gap.start() - len(head)]
                    parts += [before, printable(self.place.heap.text(key))]
                    end = gap.end() + len(tail)
                else:
                    way = f"Before you answer, read all of it in `{self._file(name, key)}`"
                    note = f"\n[… {gap[1]} characters left out. {way} …]\n"
                    parts += [prompt[end : gap.start()], note]
                    end = gap.end()
        parts.append(prompt[end:])
        return "\n\n".join(["".join(parts), *self._outputs(prompt, filled)])

    def _cut_at(
        self, prompt: str, gap: re.Match[str]
    ) -> tuple[str, Key, str, str] | None:
        """The value that has just these two ends around just this gap."""
        missing = int(gap[1].replace(",", ""))
        for name, key in self._values():
            kept, odd = divmod(length(key) - missing, 2)
            if kept >= 0 and not odd:
                head, tail = map(printable, self.place.heap.ends(key, kept))
                if prompt.endswith(head, 0, gap.start()) and prompt.startswith(
                    tail, gap.end()
                ):
                    return name, key, head, tail
        return None

    def _values(self) -> Iterator[tuple[str, Key]]:
        """All that a prompt can show, the likeliest first."""
        place = self.place
        for name in place.step.text.reads():
            if name in place.bindings:
                yield name, place.bindings[name]["value"]
        texts = [(place, place.step.text)]
        for frame in place.frames():
            state = State.from_json(place.state.to_json())
            caller = Context(state, place.heap, place.load, place.options)
            caller.switch(frame)
            yield from ((name, each["value"]) for name, each in caller.bindings.items())
            texts.append((caller, caller.workflow.brief))
        for context, text in texts:
            for value in resolved(context, text)[1].values():
                yield "value", place.heap.put(value)
        # A message may show a value of a workflow that has returned since.
        for event in reversed(self.history()):
            yield from event.get("values", {}).items()

    def _outputs(self, prompt: str, filled: set[Key]) -> Iterator[str]:
        """Of a failed script, the prompt has only the end."""
        heap, words = self.place.heap, " ".join(prompt.split())
        for name, binding in self.place.bindings.items():
            key = binding["value"]
            if binding.get("raw") and length(key) > TAIL and key not in filled:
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
