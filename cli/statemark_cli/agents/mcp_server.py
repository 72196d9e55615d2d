"""The MCP server: its tools, their results, and calls that outlast the client's timeout.

A slow call returns `running` and goes on in its thread. The next `resume` gets that call's
own result, as only that has its messages, its refusal or its branch. A client may show its
model the JSON alone, so the JSON has the advice too.
"""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar
from unicodedata import normalize

from click import unstyle
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from statemark import Refused, __version__
from statemark.engine.render import printable
from statemark.errors import listing

from ..output.diagnostics import (
    check_summary,
    describe_diagnostics,
)
from ..output.runs import (
    as_own_step,
    describe,
    describe_all,
    describe_refusal,
    heading,
    may_migrate,
    one_line,
    own_place,
    value_as_text,
    without_brief,
    without_siblings,
)
from ..output.workflows import describe_workflow
from ..service import operations
from ..service.lookup import choose_root
from ..service.operations import open_ticket
from ..service.ownership import mcp_caller, mcp_owner, session_in_environment
from ..service.settings import Settings, as_refusal, refusal_json
from ..service.workflows import (
    diagnose,
    list_workflows,
    root_of_diagnostics,
    show_workflow,
)

# The JSON that the command prints, and the same for reading.
ToolResult = tuple[dict[str, Any], str]
Steps = Annotated[
    str | None,
    Field(
        description="Only for ordinary Markdown: ##, ###, numbered, or a sequence's number."
    ),
]


class Tool(BaseModel):
    # A subclass's docstring and fields are what the agent is told about it.
    model_config = ConfigDict(extra="forbid")
    only_reads: ClassVar[bool] = False

    def call(self, settings: Settings) -> ToolResult:
        raise NotImplementedError


class List(Tool):
    """List the project's workflows."""

    only_reads = True
    tag: str | None = Field(None, description="Only the workflows with this tag.")

    def call(self, settings: Settings) -> ToolResult:
        document = list_workflows(settings, self.tag)
        lines = [f"{each['name']}: {each['summary']}" for each in document["workflows"]]
        return document, "\n".join(lines) or "No workflow was found."


class Show(Tool):
    """Show a workflow's inputs and steps. No run is started."""

    only_reads = True
    name: str = Field(
        description="The workflow's name, or the path of a Markdown file."
    )
    steps: Steps = None

    def call(self, settings: Settings) -> ToolResult:
        workflow, document = show_workflow(settings, self.name, self.steps)
        return document, printable(describe_workflow(workflow, document))


class Check(Tool):
    """Report the mistakes in workflows. Nothing is written, and none of their code runs."""

    only_reads = True
    names: list[str] = Field([], description="Names or paths; all workflows if empty.")
    steps: Steps = None

    def call(self, settings: Settings) -> ToolResult:
        found, checked = diagnose(settings, tuple(self.names), steps=self.steps)
        listed = unstyle(describe_diagnostics(found, root_of_diagnostics(settings)))
        text = f"{listed}\n\n{check_summary(found, checked)}"
        return {"diagnostics": found}, text.strip()


class Start(Tool):
    """Start a run of a workflow. It goes as far as it can, and shows the step that waits."""

    name: str = Field(
        description="The workflow's name, or the path of any Markdown file in the project."
    )
    values: dict[str, Any] = Field(
        {}, description="Its inputs, as JSON values. `arguments` fills $ARGUMENTS."
    )
    under: str | None = Field(
        None, description="A waiting step's ticket, to run this on top of that step."
    )
    steps: Steps = None
    key: str | None = Field(
        None,
        description="A name for the run. A second start with it gives the same run.",
    )

    def call(self, settings: Settings) -> ToolResult:
        if self.under is None:
            choose_root(settings, self.name)
        run = operations.start(
            settings, self.name, _named(self.values), self.under, self.steps, self.key
        )
        return _shown(settings, run.to_json())


class Next(Tool):
    """Answer the waiting step with one of its choices. A refused answer changes nothing."""

    ticket: str = Field(description="Such as r7.2. It is good for one answer.")
    target: str = Field(description="The choice.")
    values: dict[str, Any] = Field({}, description="Its outputs, as JSON values.")
    note: str = Field("", description="What whoever takes the next step must know.")

    def call(self, settings: Settings) -> ToolResult:
        ticket = open_ticket(settings, self.ticket)
        run = operations.answer(
            settings, ticket, self.target, _named(self.values), self.note
        )
        return _shown(settings, run.to_json())


class Status(Tool):
    """Show a run's present step again, or list the open runs."""

    only_reads = True
    run: str | None = Field(
        None,
        description="Such as r7, or a branch's ticket for its step alone; all open runs if left out.",
    )

    def call(self, settings: Settings) -> ToolResult:
        if self.run is not None:
            return _shown(settings, operations.status(settings, self.run))
        document = operations.open_runs(settings)
        return document, describe_all(document["runs"])


class Resume(Tool):
    """Go on after an interruption, a park, a sleep or a call that returned `running`.

    Waits for a running script, but not for a sleep to end.
    """

    run: str = Field(description="Such as r7, or the ticket that `advice` names.")

    def call(self, settings: Settings) -> ToolResult:
        return _shown(settings, operations.resume(settings, self.run).to_json())


class Park(Tool):
    """Set a run aside, if you can't go on or the user wants something else. Tell the user."""

    run: str = Field(description="Such as r7. `resume` takes it up again.")
    reason: str = Field("", description="Why, for whoever finds it later.")

    def call(self, settings: Settings) -> ToolResult:
        return _shown(
            settings, settings.open(self.run).park(reason=self.reason).to_json()
        )


class Get(Tool):
    """Read one value of a run, whole. For a ref, read its record fresh from the source."""

    run: str = Field(description="Such as r7, or a branch's ticket for its own values.")
    name: str = Field(description="The value's name.")
    field: str | None = Field(None, description="Only this field of a JSON record.")

    def call(self, settings: Settings) -> ToolResult:
        document = operations.get(settings, self.run, self.name, self.field)
        return document, value_as_text(document["value"])


TOOLS: dict[str, type[Tool]] = {
    each.__name__.lower(): each for each in Tool.__subclasses__()
}


def _named(values: dict[str, Any]) -> dict[str, Any]:
    return {normalize("NFC", name): value for name, value in values.items()}


def _shown(settings: Settings, run: dict[str, Any]) -> ToolResult:
    return run, describe(run, settings.program)


def parse_call(name: str, arguments: dict[str, Any]) -> Tool:
    if name not in TOOLS:
        raise Refused("usage", f"There is no tool `{name}`. Use {listing(TOOLS)}.")
    try:
        return TOOLS[name].model_validate(arguments)
    except ValidationError as error:
        faults = (
            f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}."
            for each in error.errors()
        )
        raise Refused("usage", " ".join(faults)) from None


# Results

_IN_THE_JSON: dict[str, Any] = {
    "text": "",
    "choices": [],
    "failures": [],
    "outputs": {},
    "stop": None,
    "park_reason": None,
}


def perform(
    settings: Settings, name: str, arguments: dict[str, Any], missed: Sequence[str] = ()
) -> ToolResult:
    """Call a tool, and return its result or its refusal.

    `missed` are the messages of an earlier call, whose result was never fetched.
    """
    notes = list(missed)
    settings.note = notes.append
    try:
        try:
            document, text = parse_call(name, arguments).call(settings)
            text = "\n\n".join([*notes, text])
        except (Refused, OSError) as error:
            document = refusal_json(as_refusal(error), settings.run)
            parts = describe_refusal(document, settings.program)
            text = "\n\n".join(filter(None, parts))
        if "open" in document:
            notes.append(_advice(document, settings.program))
    finally:
        settings.close()
    if "own" in document:
        document = without_siblings(document, text)
    advice = "\n\n".join(filter(None, notes))
    return document | ({"advice": advice} if advice else {}), text


def _advice(run: dict[str, Any], program: str) -> str:
    """Return what the run's text says beyond its JSON."""
    if "own" in run and own_place(run) is None:
        return ""  # its JSON has the whole text
    rest = without_brief(run) | _IN_THE_JSON | {"source_changed": may_migrate(run)}
    text = describe(rest, program)
    if "fork" in run and "own" not in run:
        return text.rpartition("\n\n")[2]  # after the list of its branches
    return text.removeprefix(heading(as_own_step(rest))).strip()


def still_running(run: dict[str, Any], handle: str | None) -> ToolResult:
    """Make the result of a call that has not ended.

    `handle` is what `resume` takes, and None if the run is not made yet.
    """
    advice = (
        f'It is still at work. Call `resume` with `run` = "{handle}" to wait for the result,'
        " and again whenever that returns `running`."
        if handle
        else "The run is still being made. Call `status` until it is listed, then `resume` it."
    )
    advice += " Don't repeat this call, and don't run its script yourself."
    text = f"{one_line(run)}\n\n{advice}" if "title" in run else advice
    return run | {"status": "running", "advice": advice}, text


# Slow calls

_MOVES = ("start", "next", "resume")
_LOOK_SECONDS = 5
_Value = TypeVar("_Value")


class _Move(NamedTuple):
    settings: Settings
    named: object  # the ticket or the run that the caller gave
    outcome: Future[ToolResult]

    @property
    def handle(self) -> str | None:
        """The ticket or run id that `resume` takes to wait for this move.

        A branch's holder keeps its ticket, so that it is never shown another's step.
        """
        run = self.settings.run
        if run is None:
            return None
        return str(self.named) if run.branch or run.has_stale_ticket else run.id


def _in_thread(work: Callable[[], _Value]) -> Future[_Value]:
    outcome: Future[_Value] = Future()
    outcome.set_running_or_notify_cancel()

    def do() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:  # noqa: BLE001 - it is raised again in the task
            outcome.set_exception(error)

    # A thread each, so that no script holds up another call. A daemon, so that the
    # server ends with its client: the script goes on, and `resume` takes its result.
    Thread(target=do, daemon=True).start()
    return outcome


async def _within(seconds: float, outcome: Future[_Value]) -> _Value | None:
    with suppress(TimeoutError):
        return await asyncio.wait_for(asyncio.wrap_future(outcome), seconds)
    return outcome.result() if outcome.done() else None


class Calls:
    """Runs each call in a thread, and keeps the results that no client has fetched."""

    def __init__(
        self, new_settings: Callable[[], Settings], call_seconds: float
    ) -> None:
        self.new_settings, self.call_seconds = new_settings, call_seconds
        self.unfetched: list[_Move] = []

    async def answer(
        self, name: str, arguments: dict[str, Any], owner: str
    ) -> ToolResult:
        settings = self.new_settings()
        if name not in _MOVES:
            work = partial(perform, settings, name, arguments)
            return await asyncio.wrap_future(_in_thread(work))
        named = (
            arguments.get("run") or arguments.get("ticket") or arguments.get("under")
        )
        missed: list[str] = []
        if name == "resume" and (earlier := self._move_of(named)):
            if not earlier.outcome.done():
                return await self._wait_for(earlier)
            self._forget(earlier)
            document, _ = result = earlier.outcome.result()
            if _is_current(document, await self._look_at(earlier)):
                return result
            missed = [each["text"] for each in document.get("messages", ())]

        def move() -> ToolResult:
            mcp_caller.set(owner)
            return perform(settings, name, arguments, missed)

        # Listed from the start, as the client may cancel the call before it is answered.
        self.unfetched.append(_Move(settings, named, _in_thread(move)))
        return await self._wait_for(self.unfetched[-1])

    def _move_of(self, named: object) -> _Move | None:
        found = (each for each in reversed(self.unfetched) if each.handle == named)
        return next(found, None) if named else None

    def _forget(self, move: _Move) -> None:
        self.unfetched = [each for each in self.unfetched if each is not move]

    async def _wait_for(self, move: _Move) -> ToolResult:
        try:
            result = await _within(self.call_seconds, move.outcome)
        except Exception:
            self._forget(move)
            raise
        if result is None:
            run = await self._look_at(move)
            if not move.outcome.done():
                # Between two scripts, or beside a sibling that waits, it would seem at rest.
                if run.get("status") != "running" or move.handle != run["run"]:
                    run = {"run": move.settings.run and move.settings.run.id}
                return still_running(run, move.handle)
            result = move.outcome.result()
        self._forget(move)
        return result

    async def _look_at(self, move: _Move) -> dict[str, Any]:
        """Return the move's run as JSON, or nothing if it can't be read at once."""

        def look() -> dict[str, Any]:
            settings, run = self.new_settings(), move.settings.run
            with closing(settings), suppress(Refused, OSError):
                if run:
                    settings.project = move.settings.project
                    return settings.open(run.id).to_json() | {"brief": ""}
            return {}

        return await _within(_LOOK_SECONDS, _in_thread(look)) or {}


def _is_current(result: dict[str, Any], run: dict[str, Any]) -> bool:
    """Whether a result that has lain unfetched is still true, and leaves nothing to resume."""
    if not run or run["status"] == "parked":
        return False
    then, now = (
        {place["ticket"] for place in each.get("open", ())} for each in (result, run)
    )
    if "own" in result:
        return then <= now
    is_at_rest = run["status"] not in ("running", "interrupted") and not run["wake_at"]
    return is_at_rest and (result.get("status"), then) == (run["status"], now)


# The server

# Codex gives a call 60 seconds, and so do the official SDKs unless told otherwise.
CALL_SECONDS = 45
_INSTRUCTIONS = (
    "statemark runs this project's workflows one step at a time. Call `start`, do what the"
    " step says, answer with `next`, and repeat until the run ends. Where a step shows"
    " `statemark next TICKET TARGET name=VALUE` or `statemark get RUN NAME`, call the tool"
    " of that name. If a run needs a person, tell the user: no tool can answer for them."
    " Follow a result's `advice`. While a run is `running`, keep calling `resume`."
    " If `open` lists several tickets, give each to a sub-agent of its own, or take them in"
    " turn: `status` with a ticket shows that one step. Afterwards call `resume`."
    " A `sleeping` run needs nothing until its time: call `resume` then, or tell the user."
)


def _owner(server: str, meta: Mapping[str, Any]) -> str:
    """Name the session that makes a call.

    Codex names its session in each call. Others name one when they start the server.
    """
    turn = meta.get("x-codex-turn-metadata")
    session = turn.get("session_id") if isinstance(turn, dict) else None
    if named := session or meta.get("threadId"):
        return mcp_owner("", str(named))
    return mcp_owner(server, session_in_environment())


def make_server(
    config: Path | None = None,
    cluster_options: Mapping[str, Any] | None = None,
    call_seconds: float = CALL_SECONDS,
) -> Server[Any]:
    # Each call reads the settings anew and opens the store, as a command does.
    calls = Calls(partial(Settings, config, cluster_options), call_seconds)
    server = f"{os.getpid()}.{os.urandom(4).hex()}"  # process ids repeat

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=name,
                    description=tool.__doc__,
                    input_schema=tool.model_json_schema(),
                    annotations=types.ToolAnnotations(read_only_hint=tool.only_reads),
                )
                for name, tool in TOOLS.items()
            ]
        )

    async def call_tool(
        context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        owner = _owner(server, params.meta or {})
        document, text = await calls.answer(params.name, params.arguments or {}, owner)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=text)],
            structured_content=document,
            is_error="error" in document,
        )

    return Server(
        "statemark",
        version=__version__,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve(
    config: Path | None, cluster_options: Mapping[str, Any] | None = None
) -> None:
    async def over_stdio() -> None:
        server = make_server(config, cluster_options)
        # While this is open, whatever else is printed goes to standard error.
        async with stdio_server() as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    asyncio.run(over_stdio())
