"""A printed command can be pasted, however odd its names."""

import shlex

import pytest
from kit import END, action, section, var, workflow


def paste(project, command, **options):
    return project.cli(*shlex.split(command)[1:], **options)


@pytest.mark.parametrize("kind", ["request_action", "ask_human"])
@pytest.mark.parametrize("target", ["--json", "--help", "-other"])
def test_an_id_that_looks_like_an_option_can_be_pasted(project, kind, target):
    project.add(
        "w",
        workflow(action("Work", target, kind=kind), section("Z", "finish", id=target)),
    )
    (choice,) = project.json("start", "w", code=None)["choices"]
    paste(project, choice["command"], person=True)
    assert project.json("status", "r1")["status"] == "finished"


def test_the_get_command_of_such_a_value_can_be_pasted(project):
    inputs = {"-h": {"type": "str", "default": "x" * 9000}}
    project.add(
        "w", workflow(action("Work", "end", text=var("-h")), END, inputs=inputs)
    )
    command = project.json("start", "w")["text"].split("all of it: ")[1].split(" …")[0]
    assert paste(project, command).out == "x" * 9000 + "\n"
