"""The files that a project's workflows compile to."""

import os
import posixpath
import signal
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import parent_process
from threading import Thread
from typing import NamedTuple
from urllib.parse import quote

from statemark.model.headers import digest, with_header
from statemark.model.module_warnings import with_warnings
from statemark.model.names import module_parts
from statemark.project.root import Project

from ..emit import dot, index, svg
from ..emit.layout import with_methods_wrapped
from ..emit.module import module_body
from ..model import Document
from .vendoring import PACKAGE_MARK

Progress = Callable[[int, int, str], None]
_LINES_WORTH_A_POOL = 3000


class Job(NamedTuple):
    """The slow part of one file: black for a module's long expressions, layout for a picture."""

    path: str
    draft: str
    sources: dict[str, str]
    replaced: str = ""  # the file as it is now

    @property
    def fingerprint(self) -> str:
        return digest(self.path, self.draft, *self.sources, *self.sources.values())


def plan(
    project: Project, documents: list[Document], vendor: bool
) -> tuple[dict[str, str], list[Job]]:
    """List the output files: those whose text is ready, and a job for each of the rest.

    Paths start at the output folder.
    """
    stems = {
        each.workflow.name: "/".join(module_parts(each.workflow.name))
        for each in documents
    }
    packages = {
        "",
        *(
            stem[: at + 1]
            for stem in stems.values()
            for at, char in enumerate(stem)
            if char == "/"
        ),
    }
    has_modules, has_diagrams = "python" in project.emit, "diagrams" in project.emit
    files = {f"{each}__init__.py": PACKAGE_MARK for each in packages if has_modules}
    jobs, listings = [], []
    workflows = {each.workflow.name: each.workflow for each in documents}
    for document in documents:
        workflow, stem = document.workflow, stems[document.workflow.name]
        module = None
        if has_modules:
            module = f"{stem}/__init__.py" if f"{stem}/" in packages else f"{stem}.py"
            files.pop(module, None)
            depth = module.count("/") + 1 if vendor else None
            body = module_body(workflow, depth, project.max_shown, workflows)
            draft = with_warnings(body, document.diagnostic_lines(), document.sources)
            jobs.append(Job(module, draft, document.sources))
        if has_diagrams:
            folder = posixpath.dirname(stem) or "."
            links = {
                name: quote(posixpath.relpath(f"{stems[name]}.svg", folder))
                for name in workflow.callees
            }
            files[f"{stem}.dot"] = dot.to_dot(workflow, links=links)
            jobs.append(Job(f"{stem}.svg", files[f"{stem}.dot"], {}))
            source = posixpath.relpath(f"/{document.file}", f"/{project.output_dir}")
            listings.append(index.Listing(workflow, source, module, f"{stem}.svg"))
    if has_diagrams:
        page = index.index_page(listings)
        files["README.md"] = page if has_modules else index.stamped(page)
    return files, jobs


def finish(job: Job) -> str:
    """Do a job, and return its file's text."""
    if job.path.endswith(".svg"):
        return svg.to_svg(job.draft)
    return with_header(
        "\n" + with_methods_wrapped(job.draft), job.sources, job.replaced
    )


def _init_worker() -> None:
    def end_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    # Ctrl-C is left to the parent, so that the workers print no traceback.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A parent that is killed can't tell them to stop, and they would wait for ever.
    Thread(target=end_with_parent, daemon=True).start()


def finish_all(
    jobs: list[Job],
    present: Mapping[str, str],
    finished: Mapping[str, str],
    check_only: bool,
    progress: Progress | None,
) -> dict[str, str]:
    """The text of each job's file. One that is `present` and current is kept.

    `finished` has the hash of the text that each earlier job gave, by its fingerprint.
    """
    texts, pending = {}, []
    for job in jobs:
        text, is_picture = present.get(job.path, ""), job.path.endswith(".svg")
        if (
            svg.is_current(text, job.draft)
            if is_picture
            else finished.get(job.fingerprint) == digest(text)
        ):
            texts[job.path] = text
        elif is_picture and check_only:  # it is wrong, however it would be drawn
            texts[job.path] = "?"
        else:
            pending.append(job._replace(replaced=text))
    return texts | _run(pending, progress)


def _run(jobs: list[Job], progress: Progress | None) -> dict[str, str]:
    """Do the jobs, in several processes if there is enough work to pay for them."""
    done: dict[str, str] = {}

    def collect(texts: Iterator[str]) -> None:
        for job in jobs:
            if progress:
                progress(len(done), len(jobs), job.path)
            done[job.path] = next(texts)

    cores = min(os.cpu_count() or 1, len(jobs), 8)
    if cores < 2 or sum(job.draft.count("\n") for job in jobs) < _LINES_WORTH_A_POOL:
        collect(map(finish, jobs))
    else:
        with ProcessPoolExecutor(cores, initializer=_init_worker) as pool:
            try:
                collect(pool.map(finish, jobs))
            finally:
                pool.shutdown(cancel_futures=True)
    return done
