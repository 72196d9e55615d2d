"""A type checker tells right handlers from wrong ones."""

import os
import re
import subprocess
import sys

from kit import END, REPOSITORY, action, workflow

APPLICATION = """\
from typing import Literal
import statemark as sm
from generated.job import Job, WriteToReview

class Writer:
    def write(self, step: sm.Request) -> WriteToReview:
        return WriteToReview(size=1, colour="red")

class Right(Writer):
    def review(self, step: sm.Request) -> Literal["write", "end"]:
        return "end"

class RightAndAsync(Writer):
    async def review(self, request: sm.Request) -> Literal["end"]:
        return "end"

class WrongTarget(Writer):
    def review(self, step: sm.Request) -> Literal["ned"]:
        return "ned"

class LeavesOutOutputs:
    def write(self, step: sm.Request) -> Literal["review"]:
        return "review"
    def review(self, step: sm.Request) -> Literal["end"]:
        return "end"

async def main() -> None:
    Job().run(Right())
    await Job().arun(RightAndAsync())
    Job().run(Writer())  # arg-type
    Job().start().run(Writer())  # arg-type
    Job().run(WrongTarget())  # arg-type
    await Job().arun(WrongTarget())  # arg-type
    Job().run(LeavesOutOutputs())  # arg-type
    WriteToReview(size="1", colour="red")  # arg-type
    WriteToReview(size=1, colour="pink")  # arg-type
    WriteToReview(size=1)  # call-arg
    print(Job().start().step == "ned")  # comparison-overlap
"""


def test_mypy_reports_the_marked_lines_and_no_others(project):
    write = action("Write", "review", outputs={"size": "int", "colour": ["red", "tan"]})
    project.add("job", workflow(write, action("Review", "write", "end"), END))
    project.json("compile")
    project.write("app.py", APPLICATION)
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--cache-dir", os.devnull, "app.py"],
        cwd=project.root,
        env=os.environ | {"MYPYPATH": str(REPOSITORY / "runtime")},
        capture_output=True,
        text=True,
        check=False,
    ).stdout
    found = re.findall(
        r"^(?:app\.py:(\d+))?.*: error: .*\[([\w-]+)\]$", report, re.MULTILINE
    )
    marked = [
        (str(number), line.partition("# ")[2])
        for number, line in enumerate(APPLICATION.splitlines(), 1)
        if "# " in line
    ]
    assert found == marked, report
