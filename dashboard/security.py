"""Who may see the dashboard, and what may act through it."""

import hmac
import ipaddress
import secrets
import socket
from collections.abc import Sequence
from urllib.parse import quote, unquote, urlsplit

from flask import Flask, abort, redirect, request
from werkzeug import Response

COOKIE = "skitter_token"
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def protect(app: Flask, token: str | None, names: Sequence[str]) -> None:
    """Check each request's Host and token, and that an action came from our own form."""
    form_secret = app.jinja_env.globals["form_secret"] = secrets.token_urlsafe()
    known = {"localhost", *map(str.lower, names)}
    if token:
        known.add(socket.gethostname().lower())

    @app.before_request
    def check() -> Response | None:
        # A hostile site can point a name of its own at this address, but not make it one of ours.
        name = urlsplit(f"//{request.host}").hostname or ""
        if name not in known and not (is_loopback(name) or (token and _is_address(name))):
            abort(400, "This Host is not the dashboard's. To allow a name, use --allow-host.")
        if request.endpoint == "static":  # the page that asks for the token needs its style
            return None
        if token and any(_same(given, token) for given in _tokens_in_query()):
            response = redirect(_without_token())  # out of the address bar and the history
            response.set_cookie(COOKIE, token, httponly=True, samesite="Lax")
            return response
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token and not (_same(request.cookies.get(COOKIE), token) or _same(bearer, token)):
            abort(401, "This dashboard needs its token.")
        if request.method == "POST":
            is_foreign = request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
            if is_foreign or not _same(request.form.get("secret"), form_secret):
                abort(403, "That action did not come from this dashboard. Reload the page.")
        return None

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        return response


def _tokens_in_query() -> list[str]:
    """A token that is pasted in has not been escaped, and may hold a +, a % or an &."""
    pasted = request.query_string.decode(errors="replace").partition("token=")[2]
    return [request.args.get("token", ""), pasted, unquote(pasted)]


def _without_token() -> str:
    query = request.query_string.decode(errors="replace").partition("token=")[0].rstrip("&")
    path = quote(request.path.lstrip("/\\"))  # two slashes would name another host
    return f"{request.script_root}/{path}{'?' if query else ''}{query}"


def is_loopback(host: str) -> bool:
    """Say whether only this machine can reach the host."""
    return host == "localhost" or (_is_address(host) and ipaddress.ip_address(host).is_loopback)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _same(given: str | None, wanted: str) -> bool:
    return hmac.compare_digest((given or "").encode(), wanted.encode())
