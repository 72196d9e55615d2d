"""A run's steps as OpenTelemetry spans: `Machine(on_event=Spans())`. See docs/watching.md."""

from .spans import Spans

__all__ = ["Spans"]
