"""`statemark list`."""

import click

from ..output.tables import print_table
from ..output.terminal import print_json
from ..service.browsing import list_workflows
from ..service.settings import Settings
from .common import command


@command("list")
@click.option("--tag", help="Only the workflows with this tag.")
def list_all(settings: Settings, tag: str | None) -> None:
    """List the project's workflows."""
    document = list_workflows(settings, tag)
    if settings.as_json:
        print_json(document)
    elif document["workflows"]:
        rows = [
            (each["name"], ", ".join(each["tags"]), each["summary"])
            for each in document["workflows"]
        ]
        print_table(("name", "tags", "what it does"), rows)
    else:
        folders = ", ".join(f"{each}/" for each in settings.project.workflow_dirs)
        print(
            f"No workflow has the tag `{tag}`."
            if tag
            else f"There is no workflow in {folders}."
        )
