"""The listener. A span is made whole when its visit ends, so no process holds one open."""

import json
from collections import deque
from hashlib import blake2b
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from statemark import __version__
from statemark.engine.state import Event
from statemark.runner.listeners import Heard, without_values

from .visits import Visit, ended_by

# A span has these itself, so its events need not repeat them.
_PLACE = ("run", "token", "workflow", "step", "branch", "clock")


class Spans:
    """A listener that gives one span for each visit of a step, in one trace for each run.

    With `values`, spans also carry values, messages, failed scripts' output and people's names.
    """

    def __init__(
        self, provider: trace.TracerProvider | None = None, *, values: bool = False
    ) -> None:
        self._tracer = trace.get_tracer("statemark", __version__, provider)
        self._with_values = values

    def __call__(self, event: Heard) -> None:
        for visit in ended_by(event):
            self._emit(visit, event)

    def _emit(self, visit: Visit, end: Heard) -> None:
        start = visit.start
        place = {key: start.get(key) for key in (*_PLACE, "kind")}
        place |= {"run": end["run"], "token": end["token"]}
        mover = trace.get_current_span().get_span_context()
        span = self._tracer.start_span(
            f"{start['workflow']}:{start['step']}",
            context=_of_run(end["run"], end["token"]),
            attributes=_attributes(place),
            links=[trace.Link(mover)] if mover.is_valid else [],
            start_time=_nanoseconds(start, end),
        )
        if self._with_values and start["clock"] == 1:
            inputs = deque(end.earlier(), maxlen=1)[0]["values"]
            span.set_attributes(_attributes(_each(inputs, "inputs")))
        for event in visit.events:
            fields = dict(event) if self._with_values else without_values(event)
            span.set_attributes(_attributes(_values(fields)))
            for key in (*_PLACE, "event", "at", "values"):
                fields.pop(key, None)
            at = _nanoseconds(event, end)
            span.add_event(event["event"], _attributes(fields), at)
        if failure := visit.failure:
            span.set_attribute("error.type", failure)
            span.set_status(trace.StatusCode.ERROR)
        span.end(_nanoseconds(end, end))


def _of_run(run: str | None, token: str) -> Context:
    """Derive the parent of a run's spans from its id, so that every process has the same.

    The API has no other way to choose a trace.
    """
    digest = blake2b(f"{run or ''}-{token}".encode(), digest_size=24).digest()
    parent = trace.SpanContext(
        trace_id=int.from_bytes(digest[:16]),
        span_id=int.from_bytes(digest[16:]),
        is_remote=True,
        trace_flags=trace.TraceFlags(trace.TraceFlags.SAMPLED),
    )
    return trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())


def _nanoseconds(event: Event, end: Event) -> int:
    """Return an event's time, but no later than the span's end.

    Processes' clocks may differ, and a run in memory notes no times while unwatched.
    """
    latest: float = end["at"]
    return int(min(event.get("at", latest), latest) * 1e9)


def _values(event: Event) -> dict[str, Any]:
    group = "inputs" if event["event"] == "called" else "values"
    return _each(event.get("values", {}), group)


def _each(values: dict[str, Any], group: str) -> dict[str, Any]:
    return {f"{group}.{name}": each for name, each in values.items()}


def _attributes(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        f"statemark.{key}": each if _is_scalar(each) else _as_json(each)
        for key, each in fields.items()
        if each is not None
    }


def _is_scalar(value: object) -> bool:
    """Whether OpenTelemetry takes the value as it is. Its integers have 64 bits."""
    is_int = isinstance(value, int) and value.bit_length() < 64
    return is_int or isinstance(value, str | float)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
