"""The click group, which imports a command's module only when that command is used."""

import io
from importlib import import_module
from pathlib import Path

import click
from statemark import Refused, __version__
from statemark.errors import did_you_mean

from .arguments import command_name
from .commands.common import cluster_options, report_refusal
from .output.terminal import print_json, tell
from .service.settings import Settings, as_refusal

# The sections of the help.
SECTIONS = {
    "Build": ("init", "compile", "check", "list", "show", "try", "diff", "stubs"),
    "Run": (
        "start",
        "next",
        "send",
        "status",
        "resume",
        "park",
        "abort",
        "inbox",
        "resolve",
        "ui",
        "rewind",
        "migrate",
        "clean",
        "worker",
    ),
    "Inspect": ("runs", "get", "log", "why", "blame", "report"),
    "Agents": ("drive", "guide", "mcp", "hook"),
}
# The commands that each module in `commands/` defines.
_MODULES = {
    "run": "start next send status get resume park abort rewind migrate",
    "people": "inbox resolve ui",
    "history": "runs log why blame report clean",
    "compile": "check validate compile",
    "workflows": "list show try diff stubs",
    "agents": "guide drive mcp hook",
    "donna": "run continue details complete-action-request render new-session skill version",
    "init": "init",
    "worker": "worker",
}
_MODULE_OF = {
    name: module for module, names in _MODULES.items() for name in names.split()
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in SECTIONS.values() for name in section]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            if not ctx.resilient_parsing:
                ctx.fail(
                    f"There is no command `{cmd_name}`.{did_you_mean(cmd_name, self.list_commands(ctx))}"
                )
            return None
        module = import_module(f".commands.{_MODULE_OF[cmd_name]}", __package__)
        command = next(
            each
            for each in vars(module).values()
            if isinstance(each, click.Command) and each.name == cmd_name
        )
        if ctx.resilient_parsing:  # a shell is asking for completions
            from .completion import with_completion

            return with_completion(command)
        return command

    def format_commands(
        self, ctx: click.Context, formatter: click.HelpFormatter
    ) -> None:
        for title, names in SECTIONS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl(
                    [
                        (each.name or "", each.get_short_help_str(66))
                        for each in commands
                    ]
                )


@click.group(
    cls=Commands,
    params=[*cluster_options(hidden=False)],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 done, asleep or waiting for the agent, 1 refused, interrupted or errors found,"
    " 2 wrong usage, 3 stopped for a person, 4 the run failed or was aborted.",
)
@click.version_option(
    __version__, prog_name="statemark", message="%(prog)s %(version)s"
)
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Use this settings file.",
)
@click.option(
    "-p", "--protocol", type=click.Choice(["human", "llm", "automation"]), hidden=True
)
@click.pass_obj
def cli(settings: Settings, config: Path | None, protocol: str | None) -> None:
    """Compile Markdown workflows into state machines, and run them one step at a time.

    Begin with `statemark init`. `start` makes a RUN, such as r1, and shows its first step
    with a TICKET, such as r1.1. An agent answers that with `next`, and a person with `resolve`.
    """
    settings.config = config
    settings.as_json = protocol == "automation"
    settings.is_headless = click.get_current_context().invoked_subcommand == "drive"


def run(arguments: list[str]) -> int:
    """Run one command line, print any refusal, and return the exit code."""
    settings = Settings()
    try:
        return int(
            cli.main(arguments, "statemark", obj=settings, standalone_mode=False) or 0
        )
    except Refused as refusal:
        return report_refusal(settings, refusal)
    except click.ClickException as error:
        if command_name(arguments) == "hook":
            return 0  # exit 2 would block the agent
        if settings.as_json or "--json" in arguments:
            print_json({"error": {"code": "usage", "message": error.format_message()}})
        else:
            error.show(usage := io.StringIO())
            tell(usage.getvalue().rstrip("\n"))
        return error.exit_code
    except click.Abort:
        tell("Interrupted.")
        return 130
    except Exception as error:  # noqa: BLE001 - each has its refusal
        refused = as_refusal(error)
        if refused.code == "internal":
            settings.run = None
        return report_refusal(settings, refused)
    finally:
        settings.close()
