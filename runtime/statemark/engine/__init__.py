"""The rules of a run. There is no I/O, clock or randomness here, and no kind of step by name.

A run is a `State` plus a `Heap` of immutable data, held together by a `Context`. Every change
is one of the `commands`. Applying one is a generator, which yields a `Query` whenever it must
look at the outside world. It never waits for a script or a handler: it ends, and a later
command brings the result. So any command can be rolled back and applied again.

The `scheduler` says what may start next, and the `runner` package does it. To follow one
answer, read `commands.apply` and then `advance.advance`.

The modules named below are features. They load when first used, and a minimal copy of the
runtime may lack them, so the core reaches one only as `forks.NAME`, where a run needs it.
"""

from ..lazy import defer

defer(globals(), "abort briefs callers compute failures fork_view forks guards inbox")
defer(globals(), "layers live_text lookups references requests scheduler stops")
defer(globals(), "timers undo visits worktrees")
