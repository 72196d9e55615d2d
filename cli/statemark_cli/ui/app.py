"""The page's server: the Flask application, who gets in, and listening on this machine."""

import logging
import secrets
import signal
import socket
import tempfile
import threading
import webbrowser
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import waitress
from flask import Flask, Response, g, redirect, render_template, request
from statemark import Refused
from statemark.engine.sentences import sentence
from statemark.errors import count
from statemark.model.types import describe
from statemark.store.page_address import announced
from statemark_compiler.emit.picture import CAPTIONS
from werkzeug import Response as Reply
from werkzeug.exceptions import HTTPException

from ..output.reports import describe_origin
from ..output.runs import branch_name, value_as_text
from ..output.terminal import print_json, tell
from ..output.times import date_and_time, moment
from ..service.settings import Settings, as_refusal
from ..service.stops import checkout_at, inbox
from . import text
from .polling import ChangeDetector, Logs
from .views import PAGE, views

_FILTERS = (
    *(text.ago, text.dollars, text.duration, text.markdown, text.with_code),
    *(branch_name, count, date_and_time, describe, describe_origin),
    *(moment, sentence, value_as_text),
)
_STATUSES = {"unknown-run": 404, "unknown-workflow": 404, "internal": 500}


def create_app(given: Settings, port: int, key: str, by: str) -> Flask:
    app = Flask(__name__)
    app.config.update(
        BY=f"{by} (on the page)",
        CHANGES=ChangeDetector(),
        LOGS=Logs(),
        MAX_FORM_MEMORY_SIZE=None,
    )
    _guard(app, port, key)
    app.register_blueprint(views)
    app.jinja_options = {"finalize": text.as_text, "trim_blocks": True}
    app.jinja_env.filters |= {each.__name__: each for each in _FILTERS}
    app.jinja_env.globals |= {"CAPTIONS": CAPTIONS, "PAGE": PAGE}

    @app.before_request
    def open_project() -> None:
        """`g.home` is the project of the page, and `g.settings` that of the run's worktree."""
        g.stack, g.remarks = ExitStack(), []
        home = Settings(given.config, given.cluster_options)
        home.note = g.remarks.append
        g.home = g.settings = g.stack.enter_context(closing(home))
        if root := request.args.get("root"):
            g.settings = g.stack.enter_context(checkout_at(home, root))

    @app.teardown_request
    def close_project(_: BaseException | None) -> None:
        g.pop("stack", ExitStack()).close()

    @app.url_defaults
    def keep_worktree(endpoint: str, values: dict[str, Any]) -> None:
        if values.keys() & {"run_id", "ticket"}:
            root = values.setdefault("root", request.args.get("root"))
            values["root"] = None if root == str(g.home.project.root) else root

    @app.context_processor
    def frame() -> dict[str, Any]:
        # As when the settings can't be read, which the view itself reports.
        with suppress(Refused):
            stops = inbox(g.home, PAGE + 1)["stops"]
            return {"waiting": len(stops), "home": g.home.project.root}
        return {}

    @app.errorhandler(Exception)
    def refuse(error: Exception) -> tuple[str, int]:
        if isinstance(error, HTTPException):
            message, status = error.description, error.code or 500
        else:
            refusal = as_refusal(error)
            message, status = refusal.message, _STATUSES.get(refusal.code, 409)
        return render_template("problem.html", message=message), status

    return app


_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With `no-referrer`, a form's `Origin` would be null.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _guard(app: Flask, port: int, key: str) -> None:
    """Admit only whoever has the key, and only from this origin."""
    # Browsers leave the default port out, and send a host's cookies to all of its ports.
    hosts = [
        f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")
    ]
    cookie, session = f"statemark-{port}", secrets.token_urlsafe(32)

    @app.before_request
    def admit() -> Reply | None:
        host = request.headers.get("Host")
        if host not in hosts:
            return _refusal(403, "This page answers only as 127.0.0.1 or localhost.")
        own = f"http://{host}"
        is_reading = request.method in ("GET", "HEAD")
        if request.headers.get("Origin", own if is_reading else None) != own:
            return _refusal(403, "This page takes no request from another site.")
        if is_reading and _is_same(request.args.get("key", ""), key):
            reply = redirect("/", 303)
            reply.set_cookie(cookie, session, httponly=True, samesite="Lax")
            return reply
        if not _is_same(request.cookies.get(cookie, ""), session):
            return _refusal(401, "Open the address that `statemark ui` has printed.")
        return None

    @app.after_request
    def restrict(reply: Response) -> Response:
        reply.headers.update(_HEADERS)
        return reply


def _is_same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)


def _refusal(status: int, text: str) -> Response:
    return Response(text + "\n", status, mimetype="text/plain")


_USUAL_PORT = 7317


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
        return socket.create_server(
            ("127.0.0.1", _USUAL_PORT if port is None else port)
        )
    except OSError as error:
        if port is None:
            return _listen(0)
        message = f"Can't listen on port {port}: {error.strerror}. Give another --port."
        raise Refused("system", message) from None


def _open_browser(file: Path, url: str) -> None:
    """Open the page through a private file, since every user can read a browser's command line."""
    file.write_text(f'<meta http-equiv="refresh" content="0; url={url}">\n')
    # A browser in the terminal would block until it ends.
    threading.Thread(target=webbrowser.open, args=[file.as_uri()], daemon=True).start()
