"""Take the README's picture of the page, with a real run. Run by `make picture`."""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from browser_kit import Server, chromium
from kit import Scratch

SHIP = """\
# Ship a change

```toml statemark
steps = "##"
inputs = { task = "str" }
```

## Implement

```toml statemark
outputs = { notes = "path" }
```

Do this, and write the release notes: {{ var("task") }}

## Test

```bash statemark script
sleep 1; grep -q retries app.py || { echo "FAILED test_upload: no second try"; exit 1; }
```

- success → [Approve](#approve)
- failure → [Repair](#repair)

## Repair

Fix the cause.

- When it is fixed → [Test](#test)

## Approve

```toml statemark
kind = "ask_human"
```

The tests pass. Release this with the notes in {{ var("notes") }}?

- Yes → [Release](#release)
- Not yet → [Implement](#implement)

## Release

```toml statemark
irreversible = true
```

```bash statemark script
cp -- {{ var("notes") }} released.md
```
"""


def run_to_the_question(project):
    run = project.json("start", "ship", "task=Try a failed upload again")
    project.write("NOTES.md", "# 2.4\n\n- A failed upload is tried three times.\n")
    time.sleep(2)
    run = project.answer(run, "test", "notes=NOTES.md")
    project.write("app.py", "def upload(file, retries=3):\n    send(file, retries)\n")
    time.sleep(1)
    return project.answer(run, "test", code=3)


def main(file):
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        project = Scratch(Path(folder, "uploader"))
        project.add("ship", SHIP)
        project.write("app.py", "def upload(file):\n    send(file)\n")
        run = run_to_the_question(project)
        with closing(Server(project, "--no-open")) as server:
            page = browser.new_page(viewport={"width": 1180, "height": 800})
            page.goto(server.url)
            page.goto(f"{server.address}/runs/{run['run']}")
            page.screenshot(path=file)


if __name__ == "__main__":
    main(sys.argv[1])
