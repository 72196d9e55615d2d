import os
import time
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings
from kit import Scratch
from statemark.worker import load_runtime
from statemark_cli.service.ownership import agent_variable

# So that a test which patches a module gets that module, and no lazy stand-in for it.
load_runtime()

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# A fault must fail its test, and not pass as one more refusal.
os.environ["STATEMARK_DEBUG"] = "1"
# The tests play a person too, even if an agent has started them.
while variable := agent_variable():
    del os.environ[variable]


@pytest.fixture
def project(tmp_path):
    return Scratch(tmp_path / "my project")


@pytest.fixture
def clock(monkeypatch):
    """The time as runs in this process see it. Set `clock.now`; a sleep moves it at once."""
    clock = SimpleNamespace(now=float(int(time.time())))
    clock.time, clock.monotonic = lambda: clock.now, time.monotonic

    def sleep(seconds=0):
        clock.now += seconds
        return True

    monkeypatch.setattr("statemark.runner.host.time", clock)
    monkeypatch.setattr("statemark.store.time", clock)
    monkeypatch.setattr("statemark.runner.local.may_go_on", sleep)
    return clock
