"""`migrate` and `rewind` keep a run's times and its list of undos."""

import pytest
from kit import END, FAIL, action, script, section, undo, workflow


def pause(duration):
    return workflow(section("Pause", "wait", duration=duration, next="end"), END)


@pytest.mark.parametrize("duration", [60, 3600, 7200])
def test_a_sleep_counts_from_its_entry_still(project, clock, duration):
    project.add("w", pause(3600))
    began = clock.now
    project.json("start", "w")
    clock.now += 30
    project.add("w", pause(duration).replace("The end.", "Awake."))
    moved = project.json("migrate", "r1")
    assert (moved["status"], moved["wake_at"]) == ("sleeping", began + duration)
    clock.now = began + duration
    assert project.json("resume", "r1")["text"] == "Awake."


@pytest.mark.parametrize(
    "keys, wakes", [({"every": 5}, 15), ({"deadline": 20}, 20), ({"every": 900}, 600)]
)
def test_a_wait_for_a_script_takes_up_its_new_times(project, clock, keys, wakes):
    def poll(**keys):
        keys = {"every": 600, "deadline": 3600} | keys
        return workflow(section("Poll", "wait", code="false", next="end", **keys), END)

    project.add("w", poll())
    began = clock.now
    project.json("start", "w")
    clock.now += 10
    project.add("w", poll(**keys))
    assert project.json("migrate", "r1")["wake_at"] == began + wakes


@pytest.mark.parametrize("old, new, ends", [(60, 60, 60), (60, 40, 40), (0, 60, 90)])
def test_only_a_new_deadline_counts_from_the_migration(project, clock, old, new, ends):
    def work(deadline, text):
        keys = {"deadline": deadline} if deadline else {}
        return workflow(action("Work", "end", text=text, **keys), END)

    project.add("w", work(old, "Old."))
    began = clock.now
    project.json("start", "w")
    clock.now += 30
    project.add("w", work(new, "New."))
    assert project.json("migrate", "r1")["wake_at"] == began + ends


def booking(name="Book", back="echo back >> effects"):
    code = "echo book >> effects"
    return script(name, code, "work", "fail", text=back and undo(back))


WORK = action("Work", "end", "fail")


@pytest.mark.parametrize(
    "first, is_risky",
    [
        ([booking("Hold")], False),
        ([booking(back="echo other >> effects")], True),
        ([booking(back="")], True),
        ([], True),
    ],
)
def test_what_is_done_keeps_the_undo_that_it_had(project, first, is_risky):
    project.add("w", workflow(booking(), WORK, END, FAIL))
    project.json("start", "w")
    project.add("w", workflow(*first, WORK, END, FAIL))
    if is_risky:
        assert "the undo of `book`" in project.cli("migrate", "r1").err
    project.answer(project.json("migrate", "r1", person=is_risky), "fail", code=4)
    assert project.read("effects").split() == ["book", "back"]


@pytest.mark.parametrize("step, times", [("work", 1), ("book", 2)])
def test_rewind_keeps_the_list_even_of_a_finished_run(project, step, times):
    project.add("w", workflow(booking(), WORK, END, FAIL))
    project.answer(project.json("start", "w"), "end")
    project.answer(project.json("rewind", "r1", step), "fail", code=4)
    assert project.read("effects").split() == ["book"] * times + ["back"] * times


def test_it_takes_a_person_to_build_on_a_step_that_is_undone(project):
    project.add("w", workflow(booking(), WORK, END, FAIL))
    project.answer(project.json("start", "w"), "fail", code=4)
    assert "`book` has been undone" in project.cli("rewind", "r1", "work").err
    assert project.json("rewind", "r1", "book")["step"] == "work"
    assert project.json("rewind", "r1", "work")["step"] == "work"
    assert project.read("effects").split() == ["book", "back", "book"]
