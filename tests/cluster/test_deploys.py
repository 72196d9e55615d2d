"""A deploy changes the files under a worker."""

import shutil

from kit import END, REPOSITORY, action, section, workflow


def test_a_worker_outlives_its_runtimes_files(project, deploy, tmp_path, monkeypatch):
    shutil.copytree(REPOSITORY / "runtime/statemark", tmp_path / "lib/statemark")
    wait = section("Wait", "wait", event="go", next="end")
    project.add("w", workflow(action("Ask", "wait"), wait, END))
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "lib"))
        first = deploy()
    run = project.json("start", "w")
    shutil.rmtree(tmp_path / "lib")
    assert project.answer(run, "wait")["status"] == "sleeping"
    first.kill()
    deploy()
    assert project.json("status", run["run"])["status"] == "sleeping"
