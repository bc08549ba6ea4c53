"""Puts the dashboard together. Jinja renders its pages and escapes every value."""

from collections.abc import Sequence

from flask import Flask, render_template
from werkzeug.exceptions import HTTPException

from dashboard import changes, display, items, progress
from dashboard.background import Background
from dashboard.catalog import Catalog
from dashboard.jobs import PER_PAGE
from dashboard.security import protect
from model.errors import SkitterError, UsageError
from persist.analysis.excerpts import name_of
from persist.analysis.health import percent
from support.text import redact


def create_app(catalog: Catalog, token: str | None = None, names: Sequence[str] = ()) -> Flask:
    """Build the Flask application. `names` are the host names that it may be reached by."""
    app = Flask(__name__)
    app.config.update(CATALOG=catalog, BACKGROUND=Background(), MAX_CONTENT_LENGTH=10_000)
    jinja = app.jinja_env
    jinja.filters.update(number=display.number, cell=display.cell, duration=display.duration)
    jinja.filters.update(marked=display.marked, markdown=display.markdown, whole=display.whole)
    jinja.filters.update(percent=percent, redact=redact, name_of=name_of)
    jinja.globals.update(chart=display.chart, time_left=display.time_left, per_page=PER_PAGE)
    protect(app, token, names)
    for module in (progress, items, changes):
        app.register_blueprint(module.pages)
    app.register_error_handler(HTTPException, _refuse)
    app.register_error_handler(SkitterError, _explain)
    return app


def _refuse(error: HTTPException) -> tuple[str, int]:
    """Show an HTTP error in the dashboard's own layout."""
    status = error.code or 500
    page = render_template("error.html", title=error.name, message=error.description, status=status)
    return page, status


def _explain(error: SkitterError) -> tuple[str, int]:
    """Show one of our errors, such as a back end that is down."""
    page = render_template("error.html", title="That did not work", message=error)
    return page, 400 if isinstance(error, UsageError) else 503
