"""`statemark diff`."""

import click
from statemark.engine.render import printable
from statemark_compiler.diff import comment

from ..output.terminal import print_json
from ..service.comparing import compare_with
from ..service.settings import Settings
from .common import command


@command("diff")
@click.argument("revision", default="HEAD", metavar="[REV]")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    help="`markdown` is a pull-request comment.",
)
@click.option("--fail-on-risky", is_flag=True, help="Exit 1 if a change is risky.")
def diff(settings: Settings, revision: str, style: str, fail_on_risky: bool) -> int:
    """Show what changed in the machines since a git revision.

    REV is HEAD by default. A change is risky if it removes, alters or leads round a gate or
    an approval, touches an irreversible step, or alters what feeds one of these: a condition, a
    value, a call or a file that a script names. Nothing of either version is run.
    """
    settings.as_json |= style == "json"
    comparisons = compare_with(settings, revision)
    changes = [change for each in comparisons for change in each.to_json()]
    if settings.as_json:
        print_json({"changes": changes})
    else:
        render = comment.as_markdown if style == "markdown" else comment.as_text
        print(printable(render(comparisons, revision).rstrip("\n")))
    return fail_on_risky and any(change["risky"] for change in changes)
