"""The row on making and merging a git worktree."""

import subprocess
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from time import perf_counter

from .speed_timing import Row, Sample, launch, medians, require, warmed, within
from .speed_workflows import compiled, step, workflow

FILES = 10_000
_EDIT = 'for n in 0 1 2 3 4 5 6 7 8 9; do echo edited >> "src/$n/0.txt"; done'
_FORK = workflow(
    "",
    step("fan", 'kind = "parallel"\nworktree = true\ngoto_on_success = "done"'),
    "#" + step("edit", "", f"```bash statemark script\n{_EDIT}\n```"),
)
_BARE = f"""
git worktree add -q --detach .statemark/bare
(cd .statemark/bare; {_EDIT}; git add -A; git commit -qm Edit)
git merge -q "$(git -C .statemark/bare rev-parse HEAD)"
git worktree remove .statemark/bare
"""


def _shell(root: Path, code: str) -> None:
    subprocess.run(["bash", "-ec", code], cwd=root, check=True)


def worktree(scratch: Path, quick: bool) -> Iterator[Row]:
    root, edits = compiled(scratch, work=_FORK), count(1)
    for number in range(FILES):
        file = root / f"src/{number % 100}/{number // 100}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"This is a line of file {number}.\n" * 60)
    settings = "user.name bench", "user.email bench@example.com", "gc.auto 0"
    configure = "".join(f"git config {each}; " for each in settings)
    _shell(root, f"git init -q; {configure} git add -A; git commit -qm All; git gc -q")

    def merged(sample: Sample) -> Sample:
        times = (root / "src/9/0.txt").read_text().count("edited")
        require(times == next(edits), "the worktree's edits were not merged")
        _shell(root, "git commit -qam Merged --allow-empty")
        return sample

    def ours() -> Sample:
        return merged(launch(root, "statemark", "start", "work", expect="finished")[0])

    def bare() -> Sample:
        began = perf_counter()
        _shell(root, _BARE)
        return merged(Sample(perf_counter() - began))

    rounds = 3 if quick else 9
    took = medians({"ours": warmed(ours, rounds), "git": warmed(bare, rounds)})
    work = f"making, merging and removing a worktree of {FILES:,} files"
    yield within(work, took["ours"], "the bare git commands", took["git"], 2)
