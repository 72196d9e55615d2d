"""The rules of a run, with no I/O, clock or randomness.

An operation (`core.answer`, say) is a generator. It changes the `State` in its
`Context`, and yields an `Effect` whenever it needs the outside world. Whoever drives it
performs the effect and sends back the result, or throws in a `Refused`.

Read `state`, `effects`, `context` and `core` first; the rest are one subject each.
"""
