"""Who gets in: whoever has the key, from this origin alone."""

import secrets

from flask import Flask, Response, redirect, request
from werkzeug import Response as Reply

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With `no-referrer`, a form's `Origin` would be null.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guard(app: Flask, port: int, key: str) -> None:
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
        reply.headers.update(HEADERS)
        return reply


def _is_same(given: str, secret: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, secret)


def _refusal(status: int, text: str) -> Response:
    return Response(text + "\n", status, mimetype="text/plain")
