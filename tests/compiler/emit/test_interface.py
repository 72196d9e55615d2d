"""A module says which runtime it needs."""

import pytest
import statemark as sm
from kit import END, action, workflow
from statemark.model.headers import with_header
from statemark.project import modules


def test_a_module_asks_for_the_present_interface(project):
    project.add("w", workflow(action("A", "end"), END))
    project.json("compile")
    assert f"interface={sm.INTERFACE})" in project.read("generated/w.py")


def test_an_older_runtime_refuses_the_module(project, monkeypatch):
    project.add("w", workflow(action("A", "end"), END))
    project.json("compile")
    monkeypatch.setattr(modules, "INTERFACE", sm.INTERFACE - 1)
    with pytest.raises(sm.Refused) as refusal:
        project.imported("w")
    assert refusal.value.code == "runtime-too-old"


def test_start_compiles_anew_what_an_older_compiler_wrote(project):
    project.add("w", workflow(action("A", "end", text="New."), END))
    project.json("compile")
    body = project.read("generated/w.py").split("\n", 3)[3]
    body = body.replace(f"interface={sm.INTERFACE})", "interface=3)")
    sources = {"workflows/w.md": project.read("workflows/w.md")}
    project.write("generated/w.py", with_header(body.replace("New.", "Old."), sources))
    assert project.json("start", "w")["text"].startswith("New.")
