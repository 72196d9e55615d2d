"""What the commands share: the project, its store, and `--json`."""

import json
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from statemark import Refused, Run, Store
from statemark.driving.host import Host
from statemark.engine.effects import Linked, Listed
from statemark.engine.state import Event
from statemark.project.root import Project, find_project, project_at, read_settings
from statemark.run import AnyRun
from statemark.store.driver import StoredDriver

if TYPE_CHECKING:
    from statemark_temporal import Cluster

EXIT_CODES = {"needs_person": 3, "failed": 4, "aborted": 4, "interrupted": 1}
SESSION_VARIABLE = "STATEMARK_SESSION"
_OPTIONS_WITH_VALUES = (
    "--config",
    "-p",
    "--protocol",
    "--temporal",
    "--namespace",
    "--task-queue",
)


class Settings:
    """One command's view of the project."""

    def __init__(self) -> None:
        self.config: Path | None = None
        self.as_json = False
        # --temporal, and those that go with it.
        self.cluster_options: dict[str, Any] = {}
        self.is_headless = False  # other agents answer the steps, not the caller
        self.run: AnyRun | None = None  # the run that a refusal is about

    @cached_property
    def project(self) -> Project:
        if self.config is None:
            return find_project()
        return read_settings(self.config.absolute()) or Project(
            self.config.absolute().parent
        )

    @property
    def is_on_cluster(self) -> bool:
        return bool(
            self.cluster_options.get("temporal") or self.project.temporal_address
        )

    @cached_property
    def cluster(self) -> "Cluster":
        from .cluster import connect

        return connect(self)

    def require_local(self, name: str) -> None:
        if self.is_on_cluster:
            raise Refused(
                "not-on-temporal",
                f"`{name}` is for runs in the local store, and is not offered on Temporal.",
            )

    def open_runs(self) -> list[str]:
        if self.is_on_cluster:
            return list(self.cluster.runs(only_open=True))
        return [row.id for row in self.store.runs(only_open=True)]

    def logs(self) -> dict[str, list[Event]]:
        if self.is_on_cluster:
            return self.cluster.logs()
        return {row.id: self.store.history(row.id) for row in self.store.runs()}

    @cached_property
    def store(self) -> Store:
        if self.cluster_options and not self.is_on_cluster:
            given = ", ".join(
                f"--{name.replace('_', '-')}" for name in self.cluster_options
            )
            tell(
                f"Warning: {given} has no effect without `--temporal ADDRESS`. Using the local store."
            )
        return Store(self.project.root / self.project.state_dir)

    @property
    def folder(self) -> str:
        """The current folder, from the project's root."""
        return os.path.relpath(Path.cwd(), self.project.root)

    def host(self, project: Project | None = None) -> Host:
        project = project or self.project
        return Host(project, _LazyLoader(project, self.folder), tell=tell)

    def open(self, run: str) -> AnyRun:
        """A run by its id, or by one of its tickets."""
        if self.is_on_cluster:
            self.run = self.cluster.open(run.partition(".")[0])
            return self.run
        row = self.store.row(run.partition(".")[0])
        project = (
            self.project
            if row.root == str(self.project.root)
            else project_at(Path(row.root))
        )
        self.run = Run(StoredDriver(self.host(project), self.store.database, row.id))
        return self.run

    def open_ticket(self, ticket: str) -> tuple[AnyRun, int]:
        run, number = self.open(ticket), ticket.partition(".")[2]
        if not (number.isascii() and number.isdigit() and len(number) < 18):
            raise Refused(
                "stale-ticket",
                f"`{ticket}` is not a ticket. A ticket looks like {run.id}.1.",
            )
        return run, int(number)

    def close(self) -> None:
        for name in vars(self).keys() & {"store", "cluster"}:
            getattr(self, name).close()


class _LazyLoader:
    """Most commands link no workflow, and so need not import the compiler at all."""

    def __init__(self, project: Project, folder: str) -> None:
        self.project, self.folder = project, folder

    def _loader(self) -> Any:
        from statemark_compiler.loader import ProjectLoader

        return ProjectLoader(self.project, self.folder)

    def link(self, reference: str) -> Linked:
        linked: Linked = self._loader().link(reference)
        return linked

    def tagged(self) -> list[Listed]:
        return list(self._loader().tagged())

    def listing(self) -> list[Listed]:
        return list(self._loader().listing())


def cluster_options(hidden: bool) -> list[click.Option]:
    """They may stand before a command or after it, but its help does not repeat them."""

    def remember(
        context: click.Context, option: click.Parameter, value: object
    ) -> None:
        if value and context.obj:
            context.obj.cluster_options[option.name] = value

    option = partial(click.Option, expose_value=False, callback=remember, hidden=hidden)
    return [
        option(
            ["--temporal"], metavar="ADDRESS", help="Keep runs on this Temporal server."
        ),
        option(["--namespace"], metavar="NAME", help="Its namespace."),
        option(["--task-queue"], metavar="NAME", help="Its task queue."),
        option(["--tls"], is_flag=True, help="Reach it over TLS."),
    ]


def command(
    name: str, **options: Any
) -> Callable[[Callable[..., int | None]], click.Command]:
    """A command that takes `--json` and is given the `Settings`. It returns its exit code."""

    def remember(context: click.Context, _: click.Parameter, wanted: bool) -> None:
        if wanted:
            context.obj.as_json = True

    def decorate(function: Callable[..., int | None]) -> click.Command:
        made: click.Command = click.command(name, **options)(click.pass_obj(function))
        made.params.append(
            click.Option(
                ["--json"],
                is_flag=True,
                expose_value=False,
                callback=remember,
                help="Print one JSON document.",
            )
        )
        made.params += cluster_options(hidden=name != "worker")
        return made

    return decorate


def command_name(arguments: list[str]) -> str:
    """The command among statemark's arguments, even if the options before it are wrong."""
    words = iter(arguments)
    for word in words:
        if word in _OPTIONS_WITH_VALUES:
            next(words, None)
        elif not word.startswith("-"):
            return word
    return ""


def claim(settings: Settings, run: AnyRun) -> None:
    """Record the agent's session that moves this run, so that the hooks hold only that one.

    A caller with no session leaves the run with no owner: it is no longer the last one's.
    """
    session = os.getenv(SESSION_VARIABLE) or os.getenv("CLAUDE_CODE_SESSION_ID") or None
    if settings.is_headless:
        session = None
    if (
        not settings.is_on_cluster
        and settings.store.row(run.driver.run).owner != session
    ):
        settings.store.set_owner(run.driver.run, session)


@contextmanager
def claiming(settings: Settings, run: AnyRun) -> Iterator[None]:
    """Claim a run before a move, which may be killed midway, and give it back if refused."""
    if settings.is_on_cluster:  # owners are kept in the local store
        yield
        return
    owner = settings.store.row(run.driver.run).owner
    claim(settings, run)
    try:
        yield
    except Refused:
        if settings.store.row(run.driver.run).owner != owner:
            settings.store.set_owner(run.driver.run, owner)
        raise


def step_id(word: str, ids: Collection[str]) -> str:
    """The id that a typed word spells. One that is right as it is needs no compiler."""
    if word in ids:
        return word
    from statemark_compiler.spelling import meant

    return meant(word, ids)


def visible(text: str) -> str:
    """The text with what a terminal would act on spelt out, so that a wrong word looks wrong."""
    return re.sub(
        r"[\x00-\x08\x0b-\x1f\x7f-\x9f]",
        lambda control: repr(control[0])[1:-1],
        text.replace("\r\n", "\n"),
    )


def tell(line: str) -> None:
    with suppress(OSError):  # a remark that can't be written must not stop the run
        print(visible(line), file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    text = json.dumps(document, ensure_ascii=False)
    # JSON lets these controls stand as they are, but a terminal acts on them.
    print(re.sub(r"[\x7f-\x9f]", lambda control: f"\\u{ord(control[0]):04x}", text))


def refusal_json(refusal: Refused, run: AnyRun | None) -> dict[str, Any]:
    """The refusal, and where its run stands if that can be read."""
    document: dict[str, Any] = {}
    try:
        document = run.to_json() if run else {}
    except Refused:
        pass
    document["error"] = {"code": refusal.code, "message": refusal.message}
    return document | (
        {"diagnostics": refusal.diagnostics} if refusal.diagnostics else {}
    )


def report_refusal(settings: Settings, refusal: Refused) -> int:
    document = refusal_json(refusal, settings.run)
    if settings.as_json:
        print_json(document)
        return 1
    tell(f"Refused ({refusal.code}): {refusal.message}")
    if "run" in document:
        from .display import describe

        print(f"\n{describe(document | {'messages': []}, settings.run)}")
    return 1


def person() -> str | None:
    """Who is at the terminal, if there is one."""
    if sys.stdin is None or not sys.stdin.isatty():
        return None
    from getpass import getuser

    try:
        return getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
