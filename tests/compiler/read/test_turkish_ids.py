"""An id with a dotted capital I has two spellings."""

import pytest
from kit import END, action, script, section, without_hashes, workflow

TYPED, DOTTED = "işi_bitir", "i\u0307şi_bitir"


def turkish(target):
    return workflow(
        action("Work", target, "ask", "run"),
        action("Ask", target, kind="ask_human"),
        script("Run", "true", "pick", target, goto_on_code={"2": target}),
        section(
            "Pick", "branch", when=[{"if": "1 > 2", "goto": target}], otherwise=target
        ),
        action("İşi Bitir", "end"),
        END,
    )


def test_both_spellings_of_a_turkish_id_make_one_machine(project):
    project.add("w", turkish(DOTTED))
    project.json("compile")
    body = without_hashes(project.read("generated/w.py"))
    project.add("w", turkish(TYPED))
    project.json("compile")
    assert without_hashes(project.read("generated/w.py")) == body
    assert DOTTED in body


@pytest.mark.parametrize("word", [TYPED, DOTTED])
def test_both_spellings_can_be_given_to_commands(project, word):
    project.add("w", turkish(TYPED))
    run = project.answer(project.json("start", "w"), word)
    assert run["step"] == project.json("rewind", "r1", f"w:{word}")["step"] == DOTTED
    asked = project.answer(project.json("start", "w"), "ask", code=3)
    assert project.resolve(asked, word)["step"] == DOTTED
    asked = project.answer(project.json("start", "w"), "ask", code=3)
    printed = project.cli("resolve", asked["ticket"], stdin=f"{word}\n\n", person=True)
    assert printed.code == 0 and "İşi Bitir" in printed.out
