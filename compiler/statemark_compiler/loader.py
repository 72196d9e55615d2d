"""Load workflows for a run: from the output folder if it is up to date, or else compiled in memory."""

from statemark.engine.effects import Linked, Listed
from statemark.errors import Refused
from statemark.model.headers import header_of, with_header
from statemark.model.module_warnings import with_warnings
from statemark.project import modules
from statemark.project.loaders import GeneratedLoader, is_from_present_sources, listed
from statemark.project.modules import link_with
from statemark.project.root import Project

from .discovery import Entry
from .workspace import Workspace


class ProjectLoader:
    """Loads from a project's sources. `folder` is where relative paths start."""

    def __init__(self, project: Project, folder: str | None = None) -> None:
        self.project, self.folder = project, folder
        self.generated = GeneratedLoader(project.root / project.output_dir)

    def link(self, reference: str) -> Linked:
        """The modules of a workflow and of all that it calls."""
        # A new one each time, as files change during a run.
        workspace = Workspace(self.project)
        try:
            entry = workspace.find_any(reference, self.folder)
        except Refused as refusal:
            # With no sources at all, the modules are all there is; otherwise this one is left over.
            if (
                refusal.code != "unknown-workflow"
                or workspace.entries()
                or not any(self.generated.texts())
            ):
                raise
            return self.generated.link(reference)
        if entry.steps is not None:
            module = {entry.name: _compiled(workspace, entry)}
            return Linked(
                name=entry.name, file=entry.file, modules=module, steps=entry.steps
            )
        try:
            return link_with(
                self._current(entry), lambda name: self._current(workspace.find(name))
            )
        except _Stale:
            # A module holds the types of its callees' outputs, so one change spoils them all.
            return link_with(
                _compiled(workspace, entry),
                lambda name: _compiled(workspace, workspace.find(name)),
            )

    def _current(self, entry: Entry) -> str:
        """The generated module's text. Raises `_Stale` if it must be compiled again."""
        text = None if entry.is_scratch else self.generated.by_name(entry.name)
        header = header_of(text or "")
        if not (
            text and header and header.is_intact and header.sources[0] == entry.file
        ):
            raise _Stale
        if not is_from_present_sources(header, self.project.root):
            raise _Stale
        # An older compiler would let by what is now an error, and give scripts other defaults.
        if f", interface={modules.INTERFACE}):" not in text:
            raise _Stale
        if modules.load_text(text).max_shown not in (None, self.project.max_shown):
            raise _Stale
        return text

    def listing(self) -> list[Listed]:
        """Every workflow, whether or not it has errors."""
        workspace = Workspace(self.project)
        found = []
        for entry in workspace.entries(scratch=True):
            try:
                workflow = modules.load_text(self._current(entry))
            except _Stale:
                workflow = workspace.read(entry).workflow
            found.append(listed(workflow, entry.file))
        return found if workspace.entries() else self.generated.listing() + found

    def tagged(self) -> list[Listed]:
        return [each for each in self.listing() if each["tags"]]


class _Stale(Exception):
    pass


def _compiled(workspace: Workspace, entry: Entry) -> str:
    from .emit.module import module_body  # an up-to-date workflow needs no emitter

    document = workspace.valid(entry)
    body = module_body(document.workflow, max_shown=workspace.project.max_shown)
    body = with_warnings(body, document.diagnostic_lines(), document.sources)
    return with_header(body, document.sources)
