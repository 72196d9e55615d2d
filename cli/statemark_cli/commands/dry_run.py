"""`statemark try`: show a workflow's prompts and scripts without running any."""

from collections.abc import Iterator
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click
from statemark.engine.render import printable
from statemark.errors import listing

from ..arguments import VALUES_HELP
from ..output.runs import describe_value, framed_brief
from ..output.terminal import print_json
from ..service.ordinary import choose_root, inputs_for
from ..service.settings import Settings
from .common import STEPS_OPTION, command

if TYPE_CHECKING:
    from ..service.dry_run import Entry


@command("try", epilog=VALUES_HELP)
@click.argument("name")
@click.argument("values", nargs=-1, metavar="[NAME=VALUE]...")
@click.option(
    "--take",
    "takes",
    multiple=True,
    metavar="STEP=CHOICE",
    help="Take this choice at the step's next visit. Repeat it for later visits.",
)
@STEPS_OPTION
def try_out(
    settings: Settings,
    name: str,
    values: tuple[str, ...],
    takes: tuple[str, ...],
    steps: str | None,
) -> None:
    """Show a workflow's prompts and scripts, and run nothing.

    It takes the shortest way to a successful end. A value may be an input or any step's
    output; one that you don't give is shown as a placeholder, such as <name>.
    """
    # This needs POSIX, and `--help` imports this file.
    from ..service.dry_run import try_workflow

    pairs = [(step, choice) for step, _, choice in (x.partition("=") for x in takes)]
    for take, pair in zip(takes, pairs, strict=True):
        if not all(pair):
            raise click.UsageError(f"`--take {take}` is not STEP=CHOICE.")
    choose_root(settings, name)
    given = inputs_for(settings, name, values)
    document = try_workflow(settings, name, given, pairs, steps)
    if settings.as_json:
        print_json(document)
    else:
        print(printable("\n\n".join(filter(None, _paragraphs(document)))))


def _paragraphs(document: dict[str, Any]) -> Iterator[str]:
    for entry in document["path"]:
        yield from _visit(entry, document["workflow"])
    ending = {
        "finished": "The run would finish.",
        "needs_person": "The run would stop for a person.",
        "running": "",
    }.get(document["status"], "The run would fail.")
    yield " ".join(filter(None, [ending, document["message"], "Nothing was run."]))
    if document["not_visited"]:
        yield f"Not on this way: {listing(document['not_visited'])}."
    for take in document["unused"]:
        yield f"`--take {take}` was not used: the way did not come to that step (again)."


def _visit(entry: "Entry", root: str) -> Iterator[str]:
    step = entry["step"]
    step = step if entry["workflow"] == root else f"{entry['workflow']}:{step}"
    marks = [
        step,
        entry["kind"],
        entry["branch"] and f"in the branch {entry['branch']}",
    ]
    yield f"── {entry['title']}   ({', '.join(filter(None, marks))})"
    yield framed_brief(entry["brief"])
    yield entry["text"]
    yield "\n".join(describe_value(*each) for each in entry["outputs"].items())
    if entry["script"] and entry["text"]:
        yield "Its check, which the agent is not shown:"
    yield indent(entry["script"] or "", "    ")
    yield "\n".join(f"[{remark}]" for remark in entry["remarks"])
    if entry["took"] and entry["others"]:
        others = "|".join(entry["others"])
        yield f"→ {entry['took']}   (or --take {step}={others})"
