"""The folders that killed commands leave behind."""

import os

from kit import END, eventually, script, workflow
from statemark.scripts import jobs


def test_only_abandoned_job_folders_are_swept(project):
    waiting = "echo ran >> log; until test -e go; do sleep 0.05; done"
    project.add("slow", workflow(script("Do", waiting), END))
    project.add("quick", workflow(script("Do", "true"), END))
    process = project.spawn("start", "slow")
    eventually(lambda: project.read("log"))
    process.kill()
    project.write("go", "")
    process.communicate()
    eventually(lambda: project.json("status", "r1")["status"] == "interrupted")
    folder = project.root / ".statemark/runs.db-jobs"
    (awaited,) = folder.iterdir()
    held, young, abandoned = (jobs.Session(folder) for _ in range(3))
    young.close(keep_files=True)
    abandoned.close(keep_files=True)
    for each in (awaited, held.folder, abandoned.folder):
        os.utime(each, (0, 0))

    project.json("start", "quick")
    assert set(folder.iterdir()) == {awaited, held.folder, young.folder}
    held.close(keep_files=False)
    assert project.json("resume", "r1")["status"] == "finished"
    assert project.read("log") == "ran\n"
