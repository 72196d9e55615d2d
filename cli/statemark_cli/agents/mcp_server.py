"""The commands that an agent needs, as MCP tools."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal
from unicodedata import normalize

from click import unstyle
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from statemark import Refused, __version__
from statemark.errors import listing

from ..output import findings
from ..output.forks import without_siblings
from ..output.listing import describe_all
from ..output.runs import describe, describe_refusal, value_as_text
from ..service import inspecting, moving
from ..service.browsing import list_workflows
from ..service.checking import diagnose, root_of_diagnostics
from ..service.naming import open_ticket
from ..service.ordinary import settle_root
from ..service.refusals import as_refusal, refusal_json
from ..service.settings import Settings

_INSTRUCTIONS = (
    "statemark runs this project's workflows one step at a time. Call `start`, do what the"
    " step says, answer with `next`, and repeat until the run ends. Where a step shows"
    " `statemark next TICKET TARGET name=VALUE` or `statemark get RUN NAME`, call the tool"
    " of that name. If a run needs a person, tell the user: no tool can answer for them."
    " If `open` lists several tickets, give each to a sub-agent of its own, or take them in"
    " turn: `status` with a ticket shows that one step. Afterwards call `resume`."
    " A `sleeping` run needs nothing until its time: call `resume` then, or tell the user."
)
# The JSON that the command prints, and the same for reading.
Shown = tuple[dict[str, Any], str]
Steps = Annotated[
    Literal["##", "###", "numbered"] | None,
    Field(description="Only for ordinary Markdown: the headings that are its steps."),
]


class Tool(BaseModel):
    # A subclass's docstring and fields are what the agent is told about it.
    model_config = ConfigDict(extra="forbid")
    only_reads: ClassVar[bool] = False

    def call(self, settings: Settings) -> Shown:
        raise NotImplementedError


class List(Tool):
    """List the project's workflows."""

    only_reads = True
    tag: str | None = Field(None, description="Only the workflows with this tag.")

    def call(self, settings: Settings) -> Shown:
        document = list_workflows(settings, self.tag)
        lines = [f"{each['name']}: {each['summary']}" for each in document["workflows"]]
        return document, "\n".join(lines) or "No workflow was found."


class Check(Tool):
    """Report the mistakes in workflows. Nothing is written, and none of their code runs."""

    only_reads = True
    names: list[str] = Field([], description="Names or paths; all workflows if empty.")
    steps: Steps = None

    def call(self, settings: Settings) -> Shown:
        found, checked = diagnose(settings, tuple(self.names), steps=self.steps)
        listed = unstyle(findings.as_text(found, root_of_diagnostics(settings)))
        text = f"{listed}\n\n{findings.summary(found, checked)}"
        return {"diagnostics": found}, text.strip()


class Start(Tool):
    """Start a run of a workflow. It goes as far as it can, and shows the step that waits."""

    name: str = Field(
        description="The workflow's name, or the path of any Markdown file in the project."
    )
    values: dict[str, Any] = Field({}, description="Its inputs, as JSON values.")
    under: str | None = Field(
        None, description="A waiting step's ticket, to run this on top of that step."
    )
    steps: Steps = None
    key: str | None = Field(
        None,
        description="A name for the run. A second start with it gives the same run.",
    )

    def call(self, settings: Settings) -> Shown:
        if self.under is None:
            settle_root(settings, self.name)
        run = moving.start(
            settings, self.name, _named(self.values), self.under, self.steps, self.key
        )
        return _shown(settings, run.to_json())


class Next(Tool):
    """Answer the waiting step with one of its choices. A refused answer changes nothing."""

    ticket: str = Field(description="Such as r7.2. It is good for one answer.")
    target: str = Field(description="The choice.")
    values: dict[str, Any] = Field({}, description="Its outputs, as JSON values.")

    def call(self, settings: Settings) -> Shown:
        ticket = open_ticket(settings, self.ticket)
        run = moving.answer(settings, ticket, self.target, _named(self.values))
        return _shown(settings, run.to_json())


class Status(Tool):
    """Show a run's present step again, or list the open runs."""

    only_reads = True
    run: str | None = Field(
        None,
        description="Such as r7, or a branch's ticket for its step alone; all open runs if left out.",
    )

    def call(self, settings: Settings) -> Shown:
        if self.run is not None:
            return _shown(settings, inspecting.status(settings, self.run))
        document = inspecting.open_runs(settings)
        return document, describe_all(document["runs"])


class Resume(Tool):
    """Go on after an interruption, a park, a sleep or a call that timed out.

    Waits for a running script, but not for a sleep to end.
    """

    run: str = Field(description="Such as r7.")

    def call(self, settings: Settings) -> Shown:
        return _shown(settings, moving.resume(settings, self.run).to_json())


class Get(Tool):
    """Read one value of a run, whole. For a ref, read its record fresh from the source."""

    run: str = Field(description="Such as r7, or a branch's ticket for its own values.")
    name: str = Field(description="The value's name.")
    field: str | None = Field(None, description="Only this field of a JSON record.")

    def call(self, settings: Settings) -> Shown:
        document = inspecting.get(settings, self.run, self.name, self.field)
        return document, value_as_text(document["value"])


TOOLS: dict[str, type[Tool]] = {
    each.__name__.lower(): each for each in Tool.__subclasses__()
}


def _named(values: dict[str, Any]) -> dict[str, Any]:
    return {normalize("NFC", name): value for name, value in values.items()}


def _shown(settings: Settings, run: dict[str, Any]) -> Shown:
    return run, describe(run, settings.program)


def _parsed(name: str, arguments: dict[str, Any]) -> Tool:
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


def _perform(
    settings: Settings, name: str, arguments: dict[str, Any]
) -> types.CallToolResult:
    notes: list[str] = []
    settings.note = notes.append
    try:
        document, text = _parsed(name, arguments).call(settings)
        text = "\n\n".join([*notes, text])
    except (Refused, OSError) as error:
        document = refusal_json(as_refusal(error), settings.run)
        text = "\n\n".join(filter(None, describe_refusal(document, settings.program)))
    finally:
        settings.close()
    if "own" in document:  # a client may show its model the JSON and not the text
        document = without_siblings(document, text)
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=text)],
        structured_content=document,
        is_error="error" in document,
    )


def make_server(
    config: Path | None = None, cluster_options: Mapping[str, Any] | None = None
) -> Server[Any]:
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
        outcome: Future[types.CallToolResult] = Future()
        outcome.set_running_or_notify_cancel()

        # As for one command: the settings are read anew, and the store is its own.
        settings = Settings()
        settings.config, settings.cluster_options = config, dict(cluster_options or {})

        def perform() -> None:
            try:
                outcome.set_result(
                    _perform(settings, params.name, params.arguments or {})
                )
            except Exception as error:  # noqa: BLE001 - it is raised again in the task
                outcome.set_exception(error)

        # A thread each, so that no script holds up another call. A daemon, so that the
        # server ends with its client: the script goes on, and `resume` takes its result.
        threading.Thread(target=perform, daemon=True).start()
        return await asyncio.wrap_future(outcome)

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
