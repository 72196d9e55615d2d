"""The Flask application: its guard, its templates' filters, and each request's `Settings`."""

from contextlib import ExitStack, closing, suppress
from typing import Any

from flask import Flask, g, render_template, request
from statemark import Refused
from statemark.engine.sentences import sentence
from statemark.errors import count
from statemark.model.types import describe
from statemark_compiler.emit.picture import CAPTIONS
from werkzeug.exceptions import HTTPException

from ..output.runs import value_as_text
from ..output.times import date_and_time, moment
from ..service.inbox import checkout_at, inbox
from ..service.settings import Settings, as_refusal
from . import text
from .access import guard
from .pulse import Logs, Pulse
from .views import PAGE, views

_STATUSES = {"unknown-run": 404, "unknown-workflow": 404, "internal": 500}


def create_app(given: Settings, port: int, key: str, by: str) -> Flask:
    app = Flask(__name__)
    app.config.update(
        BY=f"{by} (on the page)", PULSE=Pulse(), LOGS=Logs(), MAX_FORM_MEMORY_SIZE=None
    )
    guard(app, port, key)
    app.register_blueprint(views)
    app.jinja_options = {"finalize": text.as_text, "trim_blocks": True}
    filters = (text.ago, text.dollars, text.duration, text.markdown, text.with_code)
    others = (
        count,
        date_and_time,
        describe,
        moment,
        sentence,
        value_as_text,
    )
    app.jinja_env.filters |= {each.__name__: each for each in (*filters, *others)}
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
        with suppress(
            Refused
        ):  # as when the settings can't be read, which the view says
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
