"""Export a run's steps as OpenTelemetry spans: `Machine(on_event=Spans())`.

For each event, `visits` finds the visits that it ends, and `spans` makes a whole span of
each. No state is kept between events, so any process may move the run. See docs/reference/watching.md.
"""

from .spans import Spans

__all__ = ["Spans"]
