"""A step's own `for_each`, named choices and notes, on a server."""

from kit import config, var

DESK = """
import statemark as sm

class Desk:
    def measure(self, step):
        name = step.values["name"]
        return sm.Noted({"choice": "done", "outputs": {"size": len(name)}}, f"Saw {name}.")
"""


def test_items_and_notes(project, deploy):
    each = {"for_each": {"name": "names"}}
    parts = [
        *("# W", config(inputs={"names": "list"})),
        *("## Measure", config(**each, parallel=2, outputs={"size": "int"})),
        *("## Echo", config(**each, save_stdout_to="said")),
        f"```bash statemark script\necho {var('name')}\n```",
        *("## Review", "- approve → next\n- revise → fail", "## Tell"),
    ]
    project.add("w", "\n\n".join(parts))
    project.write("desk.py", DESK)
    deploy("--handlers", "desk:Desk")
    run = project.json("start", "w", 'names=["a", "bcd"]')
    assert "Saw a." in run["text"] and "Saw bcd." in run["text"]
    assert project.json("get", run["run"], "size")["value"] == [1, 3]
    assert project.json("get", run["run"], "said")["value"] == ["a", "bcd"]
    assert "Fine." in project.answer(run, "approve", "--note", "Fine.")["text"]
