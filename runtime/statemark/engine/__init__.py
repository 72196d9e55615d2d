"""The rules of a run, with no I/O, clock or randomness, and no kind of step by name.

An operation (`core.answer`, say) is a generator. It changes the `State` in its `Context`,
and yields a `Query` whenever it needs to look at the outside world. It never waits for a
script or a handler: it ends, and a later operation takes the result. So any operation can
be undone and applied again. Read `state`, `effects`, `context` and `core` first.
"""
