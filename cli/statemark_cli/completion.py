"""Shell completion of workflows, runs, tickets and values."""

import re
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from typing import Any

import click
from click.shell_completion import CompletionItem
from statemark import Refused

from .service.settings import Settings

Source = Callable[[Settings, dict[str, Any]], Iterable[str]]

# click's bash script puts a word on the command line unquoted, so offer none that needs quotes.
_PLAIN_WORD = re.compile(r"[\w./@+-]+")


def _workflows(settings: Settings, _: dict[str, Any]) -> list[str]:
    # The compiler is slow to import, and only this list needs it.
    from statemark_compiler.discovery import LocalFiles, candidates, is_workflow

    files = LocalFiles(settings.project.root)
    return [
        entry.name
        for entry in candidates(settings.project, files)
        if is_workflow(entry.file, files, is_in_folder=True)
    ]


def _runs(settings: Settings, _: dict[str, Any]) -> list[str]:
    return list(settings.backend.owners(only_open=False))


def _open_runs(settings: Settings, _: dict[str, Any]) -> list[str]:
    return list(settings.backend.owners(only_open=True))


def _ended_runs(settings: Settings, given: dict[str, Any]) -> list[str]:
    still_open = set(_open_runs(settings, given))
    return [run for run in _runs(settings, given) if run not in still_open]


def _tickets(status: str, settings: Settings, given: dict[str, Any]) -> list[str]:
    runs = map(settings.open, _open_runs(settings, given))
    return [
        place.ticket
        for run in runs
        if run.status != "parked"
        for place in run.open
        if place.status == status and not place["function"]
    ]


def _runs_and_branches(settings: Settings, given: dict[str, Any]) -> list[str]:
    words = _open_runs(settings, given)
    for run in map(settings.open, words.copy()):
        if run.whole.is_forked:
            words += [place.ticket for place in run.open]
    return words


def _choices(settings: Settings, given: dict[str, Any]) -> tuple[str, ...]:
    run = settings.open(given["ticket"] or "")
    return run.choices if run.ticket == given["ticket"] else ()


def _values(settings: Settings, given: dict[str, Any]) -> list[str]:
    run = settings.open(given["run"] or "")
    return list((run.context if run.branch else run.whole).bindings)


_waiting = partial(_tickets, "waiting")

# For each command: where the words for its parameters come from.
SOURCES: dict[str, dict[str, Source]] = {
    "check": {"names": _workflows},
    "start": {"name": _workflows, "under": _waiting},
    "drive": {"name": _workflows, "run_id": _open_runs},
    "next": {"ticket": _waiting, "choice": _choices},
    "resolve": {
        "ticket": partial(_tickets, "needs_person"),
        "choice": _choices,
    },
    "status": {"run": _runs_and_branches},
    "log": {"run": _runs},
    "runs": {"workflow": _workflows},
    "clean": {"runs": _ended_runs},
    **{name: {"name": _workflows} for name in ("show", "stubs", "report")},
    **{name: {"run": _runs, "name": _values} for name in ("get", "why", "blame")},
    **{
        name: {"run": _open_runs}
        for name in ("resume", "park", "abort", "rewind", "migrate")
    },
}


def _complete(
    source: Source, context: click.Context, incomplete: str
) -> list[CompletionItem]:
    with closing(Settings(context.find_root().params.get("config"))) as settings:
        try:
            words = dict.fromkeys(source(settings, context.params))
        except (Refused, OSError):
            return []  # an error would be printed over the line that is being typed
    return [
        CompletionItem(word)
        for word in words
        if word.startswith(incomplete) and _PLAIN_WORD.fullmatch(word)
    ]


def with_completion(command: click.Command) -> click.Command:
    sources = SOURCES.get(command.name or "", {})
    for parameter in command.params:
        if source := sources.get(parameter.name or ""):
            parameter.shell_complete = partial(_complete, source)  # type: ignore[method-assign]
    return command
