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


@pytest.fixture
def project(tmp_path):
    return Scratch(tmp_path / "my project")
