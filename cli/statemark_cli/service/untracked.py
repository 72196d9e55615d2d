"""Find the generated files that a commit would leave out."""

import os
import subprocess
from pathlib import Path

from statemark import Refused
from statemark.model.headers import header_of
from statemark.project.root import Project
from statemark_compiler.build.folder import generated_files


def untracked_files(project: Project) -> list[str]:
    """Those that git neither tracks nor ignores, from the project's root.

    The sources of such a module count too, as it would be drift without them.
    """
    generated = generated_files(project)
    found = _unknown_to_git(project.root, [project.output_dir]) & generated.keys()
    headers = filter(None, (header_of(generated[file]) for file in found))
    sources = sorted({source for header in headers for source in header.sources})
    return sorted(
        found | (_unknown_to_git(project.root, sources) if sources else set())
    )


def _unknown_to_git(root: Path, paths: list[str]) -> set[str]:
    # With the GIT_DIR that a hook may get, git takes its own folder for the top of the work tree.
    folder = Path.cwd() if "GIT_DIR" in os.environ else root
    command = ["git", "--literal-pathspecs", "ls-files", "-z", "--others"]
    command += ["--exclude-standard", "--", *(str(root / each) for each in paths)]
    try:
        done = subprocess.run(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        message = "--tracked needs git, which is not installed."
        raise Refused("no-git", message) from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip()
        raise Refused("no-git", f"git can't read this project: {cause}")
    return {
        Path(os.path.relpath(folder / os.fsdecode(name), root)).as_posix()
        for name in done.stdout.split(b"\0")
        if name
    }
