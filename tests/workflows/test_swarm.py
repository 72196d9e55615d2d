import pytest
from statemark.testing import paths, replay

from generated.swarm import MACHINE


@pytest.mark.parametrize("path", paths(MACHINE), ids=str)
def test_every_path(path):
    fails = any(
        each.step == "build" and each.target == "fail" for each in path.transitions
    )
    replay(
        MACHINE,
        path,
        {"task": "Add both."},
        values={"parts": ["One.", "Two."]},
        answers={"swarm/part:build_part": "fail" if fails else "finish"},
        scripts={"swarm/part:build_part": 0},
    )
