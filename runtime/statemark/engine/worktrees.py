"""Git worktrees for a run and for the branches of a fork: when each is made, merged and closed.

Each of those is a git job. A cursor that has one in `git_job` takes no step until it is done,
and it is started, found again and cut off as a script is. `scripts.git_worktrees` does the work.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import Refused, count
from . import undo
from .context import Context
from .effects import GIT_JOB, Execute, Result, Work
from .guards import paths_in
from .heap import ends
from .lookups import CheckRepository
from .references import note_path
from .render import printable

_SECONDS = 3600  # for one job, `setup` included
_MOST_LOSSES = 10
_MOST_NAMED = 30
_FAILED = {
    "make": "The worktree is not ready.",
    "merge": "The branches can't be merged.",
}


def start_run(context: Context, has_own: bool) -> Work[None]:
    """Refuse a new run that could not have the worktrees that it needs."""
    yield CheckRepository()
    if has_own:
        _ask_for_worktree(context, context, fork=None, suffix="")


def begin_fork(context: Context) -> Work[int | None]:
    """Give the fork its number in the run. None if the run has stopped instead."""
    try:
        yield CheckRepository()
    except Refused as refusal:
        context.halt(reason="error", message=refusal.message)
        return None
    context.state.worktree_forks += 1
    return context.state.worktree_forks


def start_branch(parent: Context, branch: Context, fork: int, position: int) -> None:
    _ask_for_worktree(branch, parent, fork, f"-{fork}-{position}")


def _ask_for_worktree(
    context: Context, source: Context, fork: int | None, suffix: str
) -> None:
    paths = [path for name in source.bindings for path in paths_in(source, name)]
    context.cursor.git_job = {
        "operation": "make",
        "suffix": suffix,
        "fork": fork,
        "source": _name_of(source),
        "paths": context.heap.put(paths),
    }


def _name_of(context: Context) -> str | None:
    return context.cursor.worktree["name"] if context.cursor.worktree else None


def _run_name(context: Context) -> str:
    return context.run_dir.rpartition("/")[2]


def ask_for_merge(context: Context, outcomes: Sequence[Mapping[str, Any]]) -> None:
    """`outcomes` are in their order. Those kept from an earlier visit are merged already."""
    record = context.cursor.fork
    assert record is not None
    fork, table = record["worktrees"], context.heap.get(
        context.state.worktree_paths or "J{}"
    )
    needed = undo.worktrees_needed(context)
    branches = [
        {
            "name": each["worktree"],
            "label": str(each["label"]),
            "succeeded": each["succeeded"],
            "has_undo": each["worktree"] in needed,
            "paths": list(
                dict.fromkeys(context.read_list(table.get(each["worktree"])))
            ),
        }
        for each in outcomes
        if each.get("worktree") == f"{_run_name(context)}-{fork}-{each['position']}"
    ]
    names = {each["name"] for each in branches}
    others = {name: paths for name, paths in table.items() if name not in names}
    context.state.worktree_paths = context.heap.put(others) if others else None
    for path in (path for each in branches for path in each["paths"]):
        note_path(context, path)
    if not branches:
        context.cursor.fork = record | {"conflict": ""}
        return
    context.cursor.git_job = {
        "operation": "merge",
        "fork": fork,
        "attempt": 1,
        "target": _name_of(context),
        "branches": context.heap.put(branches),
    }


def close_if_ended(root: Context) -> None:
    """Hold back the end of a run until its work is committed, and its forks are tidied up.

    A fork may have left a merge half done, or a worktree for an undo. A run in memory leaves
    word for `clean` that it has ended.
    """
    cursor, state = root.cursor, root.state
    is_tidy = cursor.status == "finished" and not state.undoable and root.options.run
    if root.is_open or state.closed_at == cursor.clock:
        return
    if cursor.worktree or (state.worktree_forks and not is_tidy):
        message = f"{root.workflow.title}\n\nRun {root.options.run or state.token} {cursor.status}."
        cursor.git_job = {
            "operation": "close",
            "message": message,
            "status": cursor.status,
        }
        cursor.status, cursor.job, state.closed_at = "running", None, cursor.clock
        start_job(root)


def start_job(context: Context) -> None:
    request, options = {**(context.cursor.git_job or {})}, context.options
    for key in request.keys() & {"paths", "branches"}:
        request[key] = context.heap.get(request[key])
    request |= {
        "name": _run_name(context) + request.get("suffix", ""),
        "run": options.run,
        "step": context.cursor.step,
        "root": options.root,
        "run_dir": context.run_dir,
        "state_dir": options.state_dir,
    }
    module, workflow = context.module(context.call["workflow"]), context.workflow.name
    context.due = Execute(module, workflow, GIT_JOB, request, 0, _SECONDS)


def complete(context: Context, result: Result) -> None:
    """Take the result of the cursor's git job."""
    cursor, job = context.cursor, context.cursor.git_job
    assert job is not None
    if result.code is None and cursor.losses < _MOST_LOSSES:
        cursor.losses += 1
        return
    cursor.losses = 0
    given = json.loads(result.outputs) if result.code == 0 else {}
    if result.code != 0:
        given["error"] = (
            "It took too long." if result.timed_out else "Its job broke off."
        )
    if "cwd" in given:
        name = _run_name(context) + job["suffix"]
        own = {key: given[key] for key in ("cwd", "git_branch") if key in given}
        cursor.worktree = {"name": name, **own}
    if job["operation"] == "close":
        cursor.git_job, cursor.status = None, job["status"]
        _tell_of_end(context, given)
    elif "error" in given:
        streams = (
            ends(each, 1000)[1].strip() for each in (result.stdout, result.stderr)
        )
        lines = f"{_FAILED[job['operation']]} {given['error']}", *streams
        context.halt(reason="error", message=printable("\n".join(filter(None, lines))))
    elif job["operation"] == "merge":
        _take_merge(context, job, given)
    else:
        cursor.git_job = None
        context.log("worktree", message=f"made at {context.cwd}")
        if left := given.get("left_behind"):
            context.say(
                "The run's worktree begins at `HEAD`."
                f" These uncommitted changes are left behind: {_listed(left)}."
            )


def _listed(paths: Sequence[str]) -> str:
    more = len(paths) - _MOST_NAMED
    return printable(", ".join(paths[:_MOST_NAMED])) + f" and {more:,} more" * (
        more > 0
    )


def _take_merge(context: Context, job: dict[str, Any], given: dict[str, Any]) -> None:
    cursor, conflicts = context.cursor, given["conflicts"]
    assert cursor.fork is not None
    branches, lines = context.heap.get(job["branches"]), []
    for each in branches:
        name, label = each["name"], each["label"]
        who = f"Item {int(label) + 1}" if label.isdigit() else f"The branch `{label}`"
        places = []
        if ref := given["refs"].get(name):
            places.append(f"Its work is in the git ref {ref} (`git show {ref}`).")
        if folder := given["kept"].get(name):
            places.append(
                f"Its worktree stays, as it holds work that git can't carry: {folder}"
            )
        if name in conflicts:
            what = f"{who} was not merged. It conflicts in: {_listed(conflicts[name])}."
            lines.append(" ".join([what, *places]))
        elif places:
            what = "was merged" if each["succeeded"] else "failed, and was not merged"
            context.say(" ".join([f"{who} {what}.", *places]))
    if given["replaced"]:
        context.say(
            f"The merge replaced files that git ignores or filters. The old ones: {_listed(given['replaced'])}"
        )
    merged = {each["name"] for each in branches if each["succeeded"]} - {*conflicts}
    undo.note_merged(context, merged)
    context.log(
        "worktree",
        message=f"merged {len(merged)} of {count(len(branches), 'worktree')}",
    )
    text = "\n".join(lines)
    cursor.git_job, cursor.fork = None, cursor.fork | {"conflict": text}
    if text:  # for a person's `retry`
        again = context.heap.put(
            [each for each in branches if each["name"] in conflicts]
        )
        cursor.fork["again"] = job | {"branches": again, "attempt": job["attempt"] + 1}


def go_to_conflict_step(context: Context, target: str, conflict: str) -> None:
    """Take the step's `conflict` arrow, in place of the success that it has just taken."""
    following = context.workflow.steps[target]
    is_told = following.waits_for or following.ends_badly
    if not is_told:
        context.say(conflict)
    context.go(target, conflict if is_told else "")


def stop_at_conflict(context: Context, conflict: str) -> None:
    advice = "`retry` tries those again, and `done` goes on with the files as they are."
    context.halt(reason="conflict", message=f"{conflict}\n{advice}")


def take_answer(context: Context, choice: str) -> None:
    """A person has answered `retry` or `done` at a conflict."""
    cursor, record = context.cursor, context.cursor.fork
    assert record is not None
    cursor.status, cursor.stop = "running", None
    cursor.fork = record | {"conflict": ""}
    cursor.git_job = record["again"] if choice == "retry" else None


def _tell_of_end(context: Context, given: dict[str, Any]) -> None:
    cursor = context.cursor
    if left := given.get("left"):
        context.say(
            f"These worktrees were not merged, and stay until `clean`: {_listed(left)}"
        )
    if cursor.worktree:
        cursor.worktree = cursor.worktree | {
            "problem": printable(given.get("error", ""))
        }
    elif "error" in given:
        context.say(f"A merge may be left half done. {printable(given['error'])}")
