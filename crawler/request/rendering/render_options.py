"""Checks how a request is to be rendered, and puts that in its stored form."""

import functools
import inspect

from crawler.request.parser_names import ParserNames
from model.rendering import Actions
from model.request import Render


def actions_of(render: Render, names: ParserNames) -> Actions | None:
    """Return the actions, or None if there are none. Raise if they cannot work."""
    for selector in filter(None, (render.wait_for, render.click)):
        _check_selector(selector)
    script = ""
    if render.script is not None:
        if not inspect.iscoroutinefunction(render.script):
            raise TypeError("a Render's script must be an `async def` that takes Playwright's page")
        script = names.name(render.script)
    screenshot = (
        render.screenshot if isinstance(render.screenshot, bool) else str(render.screenshot)
    )
    actions = Actions(render.wait_for, render.click, render.scroll, screenshot, script)
    return actions if actions != Actions() else None


@functools.lru_cache(maxsize=256)
def _check_selector(selector: str) -> None:
    from page.reading.matching import queries_in

    for query in queries_in(selector.replace(":has-text(", ":contains(")):
        if query.attribute or query.is_text or query.embedded:
            raise ValueError(f"{selector!r} must name an element, so leave out its ::ending")
