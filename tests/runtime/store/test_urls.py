"""A store is on this machine, and a URL is not taken for a folder's name."""

from pathlib import Path

import pytest
import statemark as sm
from kit import END, action, workflow

URLS = ["postgresql://me:secret@db/runs", "sqlite+aiosqlite:///runs.db", "s3://runs"]


@pytest.mark.parametrize("url", [*URLS, Path(URLS[0]), "jdbc:postgresql://db"])
def test_a_url_is_refused(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sm.Refused, match="Temporal") as caught:
        sm.Store(url)
    assert "secret" not in str(caught.value) and not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["C:/runs", "runs:2024", "./odd:/runs"])
def test_a_path_may_have_a_colon(path):
    assert sm.Store(path).path == Path(path, "runs.db").absolute()


@pytest.mark.parametrize("url", URLS)
@pytest.mark.parametrize(
    "key, words", [("state_dir", "use Temporal"), ("temporal.shared_dir", "not a URL")]
)
def test_a_url_is_refused_as_a_setting(project, key, words, url):
    project.add("w", workflow(action("Wait", "end"), END))
    project.write("statemark.toml", f'{key} = "{url}"')
    error = project.json("start", "w", code=1)["error"]
    assert words in error["message"] and "secret" not in error["message"]
    assert {each.name for each in project.root.iterdir()} == {
        "workflows",
        "statemark.toml",
    }
