"""The runs that `make.py` has a release make.

A move is a command line, in which RUN and TICKET stand for the run's own, and TICKET:PATH for
a branch's. After `@N` it is made N seconds past a fixed time. `golden_kit.play` has the others.
"""

import json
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


def trip(how, *moves):
    return [f"start trip how={how}", *moves]


def nap(target, at=""):
    return ["start nap", f"{at} next TICKET {target}"]


def batch(how, *names):
    return [f"start batch 'names={json.dumps(names)}'", f"next TICKET {how}"]


def many(numbers):
    return [f"start many 'numbers={numbers}'", "settle", "next TICKET:think done"]


FAN = ["""start fan 'names=["a", "b", "c"]'""", "settle"]
FANNED = [*FAN, "next TICKET:holds/1 finish", "next TICKET:write done words=0"]
JOIN = [
    "next TICKET:write done words=3",
    "next TICKET:holds/2 finish",
    "next TICKET:holds/0 finish",
]
PACK, OVERPACK = "next TICKET charge bags=1", "next TICKET charge bags=3"
READY = "write ready yes"
KEYED = "start trip how=keyed --key trip-1"
TASKS = [PLAN, "start tasks file=plan.txt"]
TASK = ["next TICKET edit", "next TICKET review"]
PAID = "next TICKET:1 check"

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
    "interrupted": (
        ["start limits", "kill next TICKET slow n=1"],
        ["resume RUN", "get RUN said"],
    ),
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
    "forked": (FANNED, [*JOIN, "next TICKET finish"]),
    "fork-parked": ([*FANNED, "park RUN --reason Lunch"], ["resume RUN", *JOIN]),
    "joined": ([*FANNED, *JOIN], ["next TICKET finish"]),
    "past-return": (
        [*batch("in_turn", "held", "x"), "next TICKET finish", "next TICKET check"],
        ["next TICKET finish"],
    ),
    "sleeping": (nap("doze", "@0"), ["@1 resume RUN", "@2 resume RUN"]),
    "polling": (nap("poll", "@0"), ["@1 resume RUN", READY, "@2 resume RUN"]),
    "in-time": (nap("hurry", "@0"), ["@1 next TICKET awake", "next TICKET finish"]),
    "overdue": (
        nap("consent", "@0"),
        ["@5 resume RUN", "@6 resolve TICKET retry", "@7 resolve TICKET awake"],
    ),
    "sleeping-branch": (
        [*nap("beside", "@0"), "@0 next TICKET:think done"],
        [READY, "@1 resume RUN"],
    ),
    "verify-failed": (trip("well", OVERPACK), [PACK]),
    "verifying": (trip("slow-check", f"kill {PACK}"), ["resume RUN"]),
    "function": (trip("well", PACK), ["serve", "next TICKET finish"]),
    "undoable": (trip("well", PACK, "serve"), ["abort RUN", "serve"]),
    "undoing": (trip("slow-undo", "kill next TICKET fail"), ["resume RUN"]),
    "undo-failed": (
        trip("well", "write stuck yes", "next TICKET fail", "remove stuck"),
        ["resolve TICKET retry"],
    ),
    "keyed": ([KEYED], [KEYED, PACK, "start trip how=other --key trip-1"]),
}

# On Temporal, where the worker has handlers for `send` and `trip`. Many of these are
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
    "forks": [*FANNED, "park RUN", "resume RUN", *JOIN, "next TICKET finish"],
    "fork-open": FANNED,
    "fork-failed": [*FAN, "next TICKET:holds/0 fail", *JOIN[:1], "next TICKET finish"],
    "fork-aborted": [*FANNED, "abort RUN"],
    "fork-undone": [*FANNED, *JOIN, "next TICKET fail"],
    "fork-continued-as-new": many([1] * 24),
    "fork-continued-and-aborted": [*many([1] * 24)[:2], "abort RUN"],
    "automatic-items": many([0] * 150),
    "failed-fork-asks-and-pays": [
        *batch("together", "x", "y"),
        "next TICKET:0 fail",
        "next TICKET:1 approve",
        "resolve TICKET transfer",
    ],
    "failed-fork-pays": [*batch("together", "x", "y"), "next TICKET:0 fail", PAID],
    "failed-fork-had-asked": [
        *batch("together", "x", "y"),
        "next TICKET:1 approve",
        "next TICKET:0 fail",
        "resolve TICKET transfer",
    ],
    "tolerated-failure": [
        *batch("leniently", "x", "y"),
        "next TICKET:0 fail",
        "next TICKET:1 approve",
    ],
    "paid-beside-a-failure": [
        *batch("together", "held", "x"),
        "settle",
        PAID,
        "next TICKET:0 fail",
    ],
    "paid-beside-a-tolerated-failure": [
        *batch("leniently", "held", "x"),
        "settle",
        PAID,
        "next TICKET:0 fail",
    ],
    "paid-beside-an-undo": [
        *batch("together", "held", "x"),
        "settle",
        "next TICKET:0 finish",
        PAID,
        "next TICKET fail",
    ],
    "paid-after-an-undo": [*STORED["past-return"][0], "next TICKET fail"],
    "slept": [*nap("doze"), "settle"],
    "asleep": [*nap("doze"), "park RUN"],
    "polled": [*nap("poll"), READY, "settle"],
    "poll-expired": [*nap("poll"), "settle"],
    "poll-hung": [READY, "write hang yes", *nap("poll")],
    "poll-beside-an-agent": [*nap("beside"), "until needs_person", "abort RUN"],
    "answered-in-time": [*nap("hurry"), "next TICKET awake", "abort RUN"],
    "step-expired": [*nap("hurry"), "until failed"],
    "question-expired": [
        *nap("consent"),
        "until limit",
        "resolve TICKET retry",
        "resolve TICKET awake",
    ],
    "retries": nap("flaky"),
    "undone": trip("well", OVERPACK, PACK, "next TICKET fail"),
    "undo-failed": [*STORED["undo-failed"][0], "resolve TICKET retry"],
    "undo-under-way": trip("slow-undo", "kill next TICKET fail"),
    "undo-aborted": trip("slow-undo", "kill next TICKET fail", "abort RUN"),
    "not-undone": trip("well", PACK, "abort RUN --no-undo"),
    "timed-out-with-undo": trip("late"),
    "bad-output-with-undo": trip("garbled"),
    "failed-with-undo": trip("refused"),
    "aborted-at-a-step": trip("well", "abort RUN"),
    "aborted-at-failed-verify": trip("well", OVERPACK, "abort RUN"),
    "aborted-at-used-up-verify": trip("well", OVERPACK, OVERPACK, "abort RUN"),
    "failed-after-failed-verify": trip("well", OVERPACK, "next TICKET fail"),
    "aborted-in-verify": trip("slow-check", f"kill {PACK}", "abort RUN"),
    "aborted-in-function": trip("hanging", f"kill {PACK}", "abort RUN"),
    "function-failed": trip("declined", PACK),
    "function-retried": trip("busy", PACK),
    "function-raised": trip("raising", PACK, "resume RUN", "abort RUN"),
    "function-gave-bad-output": trip("odd", PACK, "abort RUN"),
    "keyed": [KEYED, KEYED, PACK, "next TICKET finish"],
    "loop-in-a-loop": [
        *TASKS,
        *TASK,
        *TASK,
        "next TICKET plan",
        *TASK,
        "next TICKET show",
    ],
    "question-on-a-file": [*TASKS, "next TICKET show", "resolve TICKET finish"],
    "older-outputs": [
        *TASKS,
        "next TICKET measure",
        "write broken yes",
        "next TICKET measure",
    ],
}
