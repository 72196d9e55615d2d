"""A module says which runtime it needs."""

import pytest
import statemark as sm
from kit import END, action, workflow


def test_a_module_asks_for_the_present_interface(project):
    project.add("w", workflow(action("A", "end"), END))
    project.json("compile")
    assert f"interface={sm.INTERFACE})" in project.read("generated/w.py")


def test_an_older_runtime_is_refused_before_it_misses_a_name(project, monkeypatch):
    project.add("w", workflow(action("A", "end"), END))
    project.json("compile")
    for name in ("INTERFACE", "prose", "script"):
        monkeypatch.delattr(sm, name)
    with pytest.raises(sm.Refused) as refusal:
        project.imported("w")
    assert refusal.value.code == "runtime-too-old"
