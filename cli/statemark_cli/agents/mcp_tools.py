"""The commands that an agent needs, as MCP tools."""

from typing import Annotated, Any, ClassVar, Literal
from unicodedata import normalize

from click import unstyle
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from statemark import Refused
from statemark.engine.render import printable
from statemark.errors import listing

from ..output import findings
from ..output.listing import describe_all
from ..output.runs import describe, value_as_text
from ..output.workflows import describe_workflow
from ..service import inspecting, moving
from ..service.browsing import list_workflows, show_workflow
from ..service.checking import diagnose, root_of_diagnostics
from ..service.naming import open_ticket
from ..service.ordinary import settle_root
from ..service.settings import Settings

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


class Show(Tool):
    """Show a workflow's inputs and steps. No run is started."""

    only_reads = True
    name: str = Field(
        description="The workflow's name, or the path of a Markdown file."
    )
    steps: Steps = None

    def call(self, settings: Settings) -> Shown:
        workflow, document = show_workflow(settings, self.name, self.steps)
        return document, printable(describe_workflow(workflow, document))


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
    """Go on after an interruption, a park, a sleep or a call that returned `running`.

    Waits for a running script, but not for a sleep to end.
    """

    run: str = Field(description="Such as r7, or the ticket that `advice` names.")

    def call(self, settings: Settings) -> Shown:
        return _shown(settings, moving.resume(settings, self.run).to_json())


class Park(Tool):
    """Set a run aside, if you can't go on or the user wants something else. Tell the user."""

    run: str = Field(description="Such as r7. `resume` takes it up again.")
    reason: str = Field("", description="Why, for whoever finds it later.")

    def call(self, settings: Settings) -> Shown:
        return _shown(settings, moving.park(settings, self.run, self.reason).to_json())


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


def parsed(name: str, arguments: dict[str, Any]) -> Tool:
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
