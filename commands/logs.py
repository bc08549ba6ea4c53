"""Shows log records on standard error, above the progress line."""

import logging
import sys

from commands.console import say
from support.text import is_library

QUIET, NORMAL, VERBOSE = logging.WARNING, logging.INFO, logging.DEBUG


class Handler(logging.Handler):
    """Prints Skitter's and the user's records from a level on, and other libraries' warnings."""

    def __init__(self, level: int, *, shows_libraries: bool) -> None:
        super().__init__(level)
        self._shows_libraries = shows_libraries

    def emit(self, record: logging.LogRecord) -> None:
        """Print one record, with its secrets hidden and its control codes escaped."""
        is_ours = record.name.partition(".")[0] == "skitter"
        is_chatter = record.levelno < logging.WARNING and is_library(record.pathname)
        if is_chatter and not (is_ours or self._shows_libraries):
            return
        try:
            has_label = not is_ours and self.formatter is None
            label = f"{record.levelname} {record.name}: " if has_label else ""
            say(label + self.format(record), err=True)
        except Exception:
            self.handleError(record)


def show_logs(*, verbose: bool = False, quiet: bool = False) -> None:
    """Set up logging. Call it after loading the site, so that the site's own set-up counts."""
    root = logging.getLogger()
    if any(isinstance(each, Handler) for each in root.handlers):
        return
    level = QUIET if quiet else VERBOSE if verbose else NORMAL
    has_own_set_up = bool(root.handlers) or root.level != logging.WARNING
    # The site's own handler for the terminal would write over the progress line.
    replaced = [each for each in root.handlers if getattr(each, "stream", None) is sys.stderr]
    handler = Handler(level if quiet else logging.NOTSET, shows_libraries=bool(replaced))
    for each in replaced:
        handler.setFormatter(each.formatter)
        root.removeHandler(each)
    if has_own_set_up and root.handlers and not (replaced or verbose):
        handler.setLevel(logging.WARNING)  # the site logs to a file
    root.addHandler(handler)
    if verbose or not has_own_set_up:
        root.setLevel(level)
