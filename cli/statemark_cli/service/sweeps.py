"""One operation on many runs. Each run comes as its JSON, or with its refusal."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .backend import HeldRun
from .refusals import as_refusal, refusal_json
from .settings import Settings

Swept = Iterator[dict[str, Any]]


def resume_due(settings: Settings) -> Swept:
    """Each run stays with its agent's session."""
    return _sweep(settings, settings.backend.due(), lambda _: True, HeldRun.resume)


def migrate_all(settings: Settings, by: str | None) -> Swept:
    """The others keep their tickets, which a migration would replace."""
    backend = settings.backend
    backend.require("migrate")

    def is_outdated(run: HeldRun) -> bool:
        """One whose source was renamed can't move, and its refusal says so."""
        *_, bottom = run.whole.frames()
        file = run.whole.heap.get(bottom["call"])["workflow"]["file"]
        is_gone = run.whole.is_open and not (run.root / file).exists()
        return is_gone or backend.has_source_changed(run)

    runs = backend.open_runs()
    return _sweep(settings, runs, is_outdated, lambda run: run.migrate(by=by))


def _sweep(
    settings: Settings,
    runs: Iterable[str],
    is_wanted: Callable[[HeldRun], bool],
    operation: Callable[[HeldRun], HeldRun],
) -> Swept:
    for run_id in runs:
        try:
            run = settings.backend.open(run_id)
            if is_wanted(run):
                yield operation(run).to_json()
        except Exception as error:  # noqa: BLE001 - the others must still be served
            yield {"run": run_id} | refusal_json(as_refusal(error), None)
