"""A store whose folder can't be written, as under an agent's sandbox."""

from kit import END, action, workflow
from statemark import Store
from statemark.store.connection import StoreFile


def test_it_is_read_afresh_and_a_write_names_the_sandbox(project, monkeypatch):
    project.add("w", workflow(action("A", "b"), action("B", "end"), END))
    project.spawn("start", "w").communicate()
    with monkeypatch.context() as patch:
        patch.setattr(StoreFile, "_is_read_only", lambda _: True)
        assert project.json("status", "r1")["step"] == "a"
        refusal = project.json("next", "r1.1", "b", code=1)["error"]
        assert refusal["code"] == "store-failed" and "--add-dir" in refusal["message"]
        database = Store(project.root / ".statemark").database
        assert database.head("r1")[1].cursor.step == "a"
        project.spawn("next", "r1.1", "b").communicate()
        assert database.head("r1")[1].cursor.step == "b"
