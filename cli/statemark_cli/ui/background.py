"""Resume or abort a run in a process of its own, whose scripts no request waits for.

The process outlives the page, so ending that cuts no script off.
"""

import json
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

from statemark import Refused

from ..service.settings import Settings, as_refusal


def move(
    settings: Settings, run: str, aborted_by: str | None = None, wait: float = 0
) -> None:
    """Start the process. If it is refused within `wait` seconds, raise that."""
    config = settings.config and str(settings.config.absolute())
    order = json.dumps([config, settings.cluster_options, run, aborted_by])
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, order],
        cwd=settings.project.root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    printed: list[bytes] = []
    reader = threading.Thread(
        target=lambda: printed.append(process.communicate()[0]), daemon=True
    )
    reader.start()
    reader.join(wait)
    if printed and printed[0]:
        raise Refused(*json.loads(printed[0]))


def _main() -> None:
    config, cluster_options, run_id, aborted_by = json.loads(sys.argv[1])
    with closing(Settings(config and Path(config), cluster_options)) as settings:
        try:
            # Not `operations.resume`, since the run is to stay its agent's.
            run = settings.open(run_id)
            run.abort(by=aborted_by) if aborted_by else run.resume()
        except (Refused, OSError) as error:
            refusal = as_refusal(error)
            with suppress(OSError):
                print(json.dumps([refusal.code, refusal.message]), flush=True)


if __name__ == "__main__":
    _main()
