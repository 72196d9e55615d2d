"""A table in the heap reads as the dict that it stands for, in room that grows with it."""

import random

from kit import END, action, gate, section, var, workflow
from statemark.engine.heap import Heap, read_table, updated


def grown(changes):
    heap, key, whole, versions = Heap(), "J{}", {}, []
    for each in changes:
        whole = whole | each
        key = updated(heap, key, whole, each)
        versions.append((key, whole))
    return heap, versions


def test_every_version_stays_readable_and_in_order():
    pick = random.Random(1).randrange
    heap, versions = grown({f"v{pick(200)}": n, f"v{pick(9)}": -n} for n in range(600))
    for key, whole in versions:
        assert list(read_table(heap, key).items()) == list(whole.items())


def test_ten_times_the_entries_take_about_ten_times_the_room():
    heaps = [grown({f"v{n}": "x" * 40} for n in range(size))[0] for size in (300, 3000)]
    small, large = (sum(map(len, heap.entries.values())) for heap in heaps)
    assert large < 13 * small


def test_a_run_with_many_values_goes_back_and_explains_them(project):
    sets = [
        section(f"S{n}", "set", with_={f"v{n}": f"v{n - 1} + 1"}, next=f"s{n + 1}")
        for n in range(1, 40)
    ]
    rule = {"require": "n > v39", "layer": "validation", "blame": "n"}
    ask = action("S40", "check", text=var("v39"), outputs={"n": "int"})
    steps = [*sets, ask, gate("Check", "end", rule, retries=1), END]
    project.add("w", workflow(*steps, inputs={"v0": "int"}))
    run = project.answer(project.json("start", "w", "v0=1"), "check", "n=1")
    assert "40" in run["text"] and "rejected" in run["text"]
    assert len(project.json("why", "r1", "v39")["values"]) == 40
    run = project.answer(project.json("rewind", "r1", "s20"), "check", "n=1", code=3)
    assert project.resolve(run, "correct", "n=41")["status"] == "finished"
