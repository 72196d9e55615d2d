"""Running the engine: it decides, and this package performs.

`loop` is the transaction loop that every back end shares. `simple` and `local` are the back end
for this machine, which keeps a run in memory unless `statemark.store` adds the saving. `dispatch`
performs the scheduler's tasks: scripts through `jobs`, and an application's `handlers`.
"""

from ..lazy import defer

defer(globals(), "async_bridge dispatch jobs listeners lookups snapshot stand_ins")
