import os

import pytest
from hypothesis import HealthCheck, settings
from kit import Scratch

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


@pytest.fixture
def project(tmp_path):
    return Scratch(tmp_path / "my project")
