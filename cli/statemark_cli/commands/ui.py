"""`statemark ui`."""

from importlib.util import find_spec

import click
from statemark import Refused

from ..service.operations import require_name
from ..service.settings import Settings
from .common import command, person


@command("ui")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="Listen on this port; by default 7317, or any that is free.",
)
@click.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
def ui(settings: Settings, port: int | None, no_open: bool) -> None:
    """Serve a page that shows the runs and takes a person's answers.

    This needs a terminal. The page listens on 127.0.0.1 alone, until Ctrl-C.
    """
    if not (find_spec("flask") and find_spec("waitress")):
        hint = "Install statemark with its extra, as in `pip install '/path/to/statemark[ui]'`."
        raise Refused(
            "missing-extra", f"The page's libraries are not installed. {hint}"
        )
    by = require_name(person(), "ui")
    from ..ui.server import serve  # it needs the extra

    serve(settings, port, by, should_open=not no_open)
