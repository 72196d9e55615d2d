"""`statemark init`."""

import json
import os
import shlex
from pathlib import Path

import click
from statemark.errors import did_you_mean
from statemark.project.root import SETTINGS_FILES, Project, find_project

from ..output.terminal import print_json
from ..scaffold.agents import SKILL_FOLDERS, add_agents
from ..scaffold.plan import SHIPPED, Plan, add_workflows, render
from ..scaffold.repository import ACTION, add_attributes, add_job, add_targets
from ..service.git import repository_of
from ..service.settings import Settings
from .common import command


def _shipped_names(
    _: click.Context, __: click.Parameter, lists: tuple[str, ...]
) -> list[str]:
    names = [name for each in lists for name in each.replace(",", " ").split()]
    for name in names:
        if name not in SHIPPED:
            hint = (
                did_you_mean(name, list(SHIPPED))
                or f" Choose from {', '.join(SHIPPED)}."
            )
            raise click.BadParameter(
                f"No workflow `{name}` comes with statemark.{hint}"
            )
    return names


def _action(_: click.Context, __: click.Parameter, action: str | None) -> str | None:
    if action is not None and not ACTION.fullmatch(action):
        raise click.BadParameter(f"`{action}` does not have the form OWNER/REPO@REF.")
    return action


def _project(settings: Settings) -> Project:
    """Return the configured project that holds the current folder, or else a new one here."""
    if settings.config:
        if settings.config.name not in SETTINGS_FILES:
            raise click.UsageError(
                f"make and CI would not find {settings.config.name}. Name it statemark.toml."
            )
        return settings.project
    found, repository = find_project(), repository_of(Path.cwd())
    is_ours = repository is None or found.root.is_relative_to(repository)
    return found if found.settings_file and is_ours else Project(Path.cwd())


def _add_settings(plan: Plan, project: Project) -> None:
    if project.settings_file:
        plan.kept.append(project.settings_file)
        return
    folders, output = json.dumps(project.workflow_dirs), json.dumps(project.output_dir)
    plan.create(
        "statemark.toml",
        render("statemark.toml", workflow_dirs=folders, output_dir=output),
    )


def _report(settings: Settings, plan: Plan, steps: dict[str, str]) -> None:
    files = {
        "created": [*plan.created],
        "appended": [*plan.appended, *plan.updated],
        "kept": plan.kept,
    }
    if settings.as_json:
        print_json(
            {"root": str(plan.root), **files, "notes": plan.notes, "next": [*steps]}
        )
        return
    if plan.root != Path.cwd():
        print(f"In {plan.root}:")
    for verb, names in files.items():
        for name in names:
            print(f"{verb:<9} {name}")
    if not files["created"] and not files["appended"]:
        print("Nothing changed.")
    for note in plan.notes:
        print(f"\n{note}")
    print("\nNext:")
    for step, purpose in steps.items():
        print(f"  {step:<{max(map(len, steps))}}  # {purpose}")


@command("init")
@click.option(
    "--with",
    "wanted",
    multiple=True,
    metavar="NAME,...",
    callback=_shipped_names,
    help=f"Copy these workflows, and all that they need: {', '.join(SHIPPED)}.",
)
@click.option(
    "--github", is_flag=True, help="Add a GitHub Actions job for pull requests."
)
@click.option(
    "--action",
    metavar="OWNER/REPO@REF",
    callback=_action,
    help="Where that job finds statemark's action; implies --github."
    " By default, the GitHub repository that statemark was installed from, if any.",
)
@click.option(
    "--agent",
    "agents",
    multiple=True,
    type=click.Choice(list(SKILL_FOLDERS)),
    help="Install the guide as this agent's skill, with hooks for claude and codex. Repeatable.",
)
def init(
    settings: Settings,
    wanted: list[str],
    github: bool,
    action: str | None,
    agents: tuple[str, ...],
) -> None:
    """Set up this repository. Nothing is overwritten.

    Adds what is missing: statemark.toml, a first workflow, lines in .gitattributes, and the
    make targets `compile` and `check-workflows`. Settings in pyproject.toml or donna.toml are
    used as they are. You can run it again to add more.
    """
    project = _project(settings)
    plan = Plan(project.root)
    _add_settings(plan, project)
    add_workflows(plan, project, wanted)
    add_attributes(plan, project.output_dir)
    target = add_targets(plan)
    if github or action:
        add_job(plan, repository_of(project.root) or project.root, action)
    add_agents(plan, agents)
    plan.write()

    root = os.path.relpath(project.root)
    make = ["make", *([] if root == "." else ["-C", root]), target]
    steps = {
        shlex.join(
            make
        ): f"write modules and diagrams to {project.output_dir}/, to be committed",
        "statemark list": "see the workflows",
        "statemark start NAME": "run one",
    }
    _report(settings, plan, steps)
