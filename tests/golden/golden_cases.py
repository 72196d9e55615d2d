"""The runs that `make.py` has a release make.

A move is a command line, in which RUN and TICKET stand for the run's own, or `write FILE TEXT`.
"""

import shlex

ORDER = ["""start order 'names=["a", "b"]'"""]
LOOPING = [*ORDER, "next TICKET end cost=1"]
SIGNING = [*LOOPING, "next TICKET end cost=2"]


def buyer(name, limit):
    return f"""'buyer={{"name": "{name}", "limit": {limit}}}'"""


def sign(name, limit):
    return f"next TICKET check {buyer(name, limit)}"


ASKING = [*SIGNING, sign("Zoë", 9)]
PAY = ["resolve TICKET pay", "next TICKET paid"]
UNDER = [*SIGNING, "start item name=x --under TICKET"]
PLAN, REWRITE = "write plan.txt approved", "write plan.txt rewritten"
APPROVED = [PLAN, "start files file=plan.txt", "resolve TICKET work"]
DRAFTED = [PLAN, "start send file=plan.txt", "next TICKET approve subject=Hi"]
CHANGED = [*DRAFTED, REWRITE, "resolve TICKET send"]
AWKWARD = shlex.quote('text=it\'s "ü" $HOME `id` \\ *\nsecond line\n')


def wipe(db):
    return ["start wipe", f"next TICKET sort 'db={db}'"]


def limits(target, n):
    return ["start limits", f"next TICKET {target} n={n}"]


# The moves that the release makes before the store is kept, and those that go on from there.
# `record.py` makes the moves that no command can: see `SPECIAL_MOVES`.
STORED = {
    "waiting": (SIGNING, [sign("Zoë", 9), *PAY]),
    "looping": (LOOPING, ["next TICKET end cost=5", "rewind RUN price"]),
    "under": (UNDER, ["next TICKET end cost=5", sign("Zoë", 9)]),
    "back-on-top": ([*UNDER, "next TICKET end cost=5"], [sign("Zoë", 9)]),
    "parked": ([*SIGNING, "park RUN"], ["resume RUN", sign("Zoë", 9)]),
    "sent-back": ([*SIGNING, sign("", 9)], [sign("", 9)]),
    "retries-used": ([*SIGNING, sign("", 9), sign("", 9)], ["resolve TICKET retry"]),
    "rejected": (
        [*SIGNING, sign("Zoë", 0)],
        [f"resolve TICKET correct {buyer('Zoë', 9)}", *PAY],
    ),
    "overridden": (
        [*SIGNING, sign("Mallory", 0), "resolve TICKET override"],
        ["resolve TICKET override", *PAY],
    ),
    "question": (ASKING, PAY),
    "recorded": ([*ASKING, "resolve TICKET pay --record-only"], ["resume RUN"]),
    "paid": ([*ASKING, "resolve TICKET pay"], ["next TICKET recheck"]),
    "repeat": (
        [*ASKING, "resolve TICKET pay", "next TICKET recheck"],
        ["resolve TICKET retry", "next TICKET paid"],
    ),
    "outcome-unknown": (wipe("cut"), ["resolve TICKET done rows=1"]),
    "visits": (limits("choose", 1), ["resolve TICKET retry", "next TICKET divide n=2"]),
    "error": (limits("divide", 0), ["resolve TICKET retry n=2"]),
    "depth": (["start limits", "overflow"], ["resolve TICKET retry"]),
    "interrupted": (["start limits", "interrupt"], ["resume RUN", "get RUN said"]),
    "handed-out": (
        [*DRAFTED, "resolve TICKET send", "die-in-handler"],
        [PLAN, "serve", "resolve TICKET done"],
    ),
    "approved": (APPROVED, [PLAN, "next TICKET check"]),
    "changed": (CHANGED, [REWRITE, "resolve TICKET retry", "next TICKET note"]),
    "choosing": (
        [PLAN, "start pick note=plan.txt"],
        [PLAN, "next TICKET go chosen=item gist=Short", "next TICKET end cost=1"],
    ),
    "quoting": (
        [f"""start quoting {AWKWARD} 'words=["a b", "", "$c"]' n=2"""],
        ["next TICKET shell"],
    ),
    "finished": ([*ASKING, *PAY], ["get RUN total", "why RUN costs"]),
    "failed": ([*ASKING, "resolve TICKET fail"], ["resume RUN"]),
    "aborted": ([*LOOPING, "abort RUN"], ["next RUN.2 end cost=1"]),
}

# On Temporal, where the worker has handlers for `send`. Many of these are
# runs that later rules take another way, and that must still replay as they went.
HISTORIES = {
    "every-step": [*SIGNING, sign("", 9), sign("Zoë", 9), *PAY],
    "waiting": LOOPING,
    "under": [*UNDER, "next TICKET end cost=5", sign("Zoë", 9)],
    "stopped": [*SIGNING, sign("Zoë", 0)],
    "corrected": [*STORED["rejected"][0], *STORED["rejected"][1]],
    "repeated": [*STORED["repeat"][0], *STORED["repeat"][1]],
    "parked": [*SIGNING, "park RUN", "resume RUN", sign("Zoë", 9), "park RUN"],
    "aborted": [*LOOPING, "abort RUN"],
    "quoting": [*STORED["quoting"][0], "next TICKET shell"],
    "exit-137": wipe("killed"),
    "bad-output": wipe("garbled"),
    "cut-off": [*wipe("cut"), "resolve TICKET retry", "resolve TICKET done rows=1"],
    "rule-on-line-end": wipe("prod\n"),
    "branch-on-line-end": wipe("live\n"),
    "approved": [*APPROVED, "next TICKET check"],
    "approved-and-rewritten": [*APPROVED, REWRITE, "next TICKET check"],
    "approved-in-caller": [
        PLAN,
        "start delegate file=plan.txt",
        "resolve TICKET work",
        REWRITE,
        "next TICKET hand_over",
    ],
    "folder": ["start apply file=workflows"],
    "handlers": [PLAN, "start send file=plan.txt", "resolve TICKET send"],
    "changed-and-retried": [
        PLAN,
        "start send file=plan.txt",
        REWRITE,
        "resolve TICKET send",
        "resolve TICKET retry",
    ],
    "handler-raised": [
        "write plan.txt raise",
        "start send file=plan.txt",
        "resolve TICKET send",
        "resolve TICKET done",
    ],
    "lost-four-times": limits("lossy", 4),
    "refused-orders": [
        *LOOPING,
        "next TICKET end cost=-1",
        "next TICKET nowhere",
        PLAN,
        # The list of tagged workflows is fetched before the input is refused.
        "start pick note=missing.txt --under TICKET",
        "start pick note=plan.txt --under TICKET",
        "next TICKET go chosen=item gist=Short",
        "next TICKET end cost=1",
        "next TICKET end cost=2",
        sign("Zoë", 9),
    ],
    "continued-as-new": limits("lap", 40),
}
