"""Listen on this machine, say where, and open the browser."""

import logging
import secrets
import signal
import socket
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import waitress
from statemark import Refused
from statemark.store.page_address import announced

from ..output.terminal import print_json, tell
from ..service.settings import Settings
from .app import create_app

USUAL_PORT = 7317


def serve(settings: Settings, port: int | None, by: str, should_open: bool) -> None:
    project, key = settings.project, secrets.token_urlsafe(32)
    with _listen(port) as listener, tempfile.TemporaryDirectory() as private:
        port = listener.getsockname()[1]
        address = f"http://127.0.0.1:{port}"
        url, app = f"{address}/?key={key}", create_app(settings, port, key, by)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with announced(project, address), suppress(KeyboardInterrupt):
            if settings.as_json:
                print_json({"url": url})
            print("" if settings.as_json else f"{url}\n", end="", flush=True)
            tell("Whoever has this address can answer as you. Ctrl-C ends the page.")
            if should_open:
                _open_browser(Path(private, "statemark.html"), url)
            waitress.serve(app, sockets=[listener], threads=6, _quiet=True)


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        message = f"Can't listen on port {port}: {error.strerror}. Give another --port."
        raise Refused("system", message) from None


def _open_browser(file: Path, url: str) -> None:
    """Go by a private file, since every user can read a browser's command line."""
    file.write_text(f'<meta http-equiv="refresh" content="0; url={url}">\n')
    # A browser in the terminal would block until it ends.
    threading.Thread(target=webbrowser.open, args=[file.as_uri()], daemon=True).start()
