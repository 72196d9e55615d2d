"""A real Temporal server and worker processes on loopback, for the tests and the benchmark."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

_Found = TypeVar("_Found")


def until(condition: Callable[[], _Found], seconds: float = 60) -> _Found:
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing came of waiting {seconds} s")
        time.sleep(0.05)
    return found


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _end(process: "subprocess.Popen[bytes]", how: signal.Signals) -> None:
    process.send_signal(how)
    process.wait()


class Server:
    """`temporal server start-dev`, with its data in a file so that it can be restarted."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port = folder, free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.start()

    def start(self) -> None:
        program = shutil.which("temporal")
        if program is None:
            raise RuntimeError(
                "There is no `temporal` on PATH. `make test-cluster` installs one."
            )
        options = [
            "--ip",
            "127.0.0.1",
            "--port",
            str(self.port),
            "--headless",
            "--db-filename",
            str(self.folder / "temporal.db"),
            "--dynamic-config-value",
            "limit.memoSize.error=40960",  # as on Temporal Cloud
        ]
        with (self.folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(
                [program, "server", "start-dev", *options], stdout=log, stderr=log
            )
        probe = [
            program,
            "operator",
            "namespace",
            "describe",
            "--namespace",
            "default",
            "--address",
            self.address,
        ]
        until(
            lambda: not subprocess.run(
                probe, capture_output=True, check=False
            ).returncode
        )

    def kill(self) -> None:
        _end(self.process, signal.SIGKILL)


class WorkerProcess:
    """`statemark worker` in a project whose settings name the server."""

    def __init__(self, root: Path, *options: str) -> None:
        self.log = root / f"worker-{os.urandom(4).hex()}.log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "statemark_cli", "worker", *options],
                cwd=root,
                stdout=log,
                stderr=log,
            )
        until(
            lambda: "Serving" in self.log.read_text() or self.process.poll() is not None
        )
        if self.process.poll() is not None:
            raise RuntimeError(self.log.read_text())

    def kill(self) -> None:
        _end(self.process, signal.SIGKILL)

    def stop(self) -> None:
        _end(self.process, signal.SIGTERM)
