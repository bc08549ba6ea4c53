"""What a parser or a hook raises to steer the crawl. Each takes a reason, for the summary."""


class Control(Exception):
    """An instruction to the crawler, as opposed to an error in the code that raised it."""


class Retry(Control):
    """Fetch this page again after a short wait. It fails once its retries are spent."""


class Skip(Control):
    """Leave this page out. It is listed as skipped, and is no failure."""


class Blocked(Control):
    """The host is blocking the crawl. Pause it, and try this page again when it recovers."""


class Stop(Control):
    """End the crawl and write its outputs. The pages that are still waiting are skipped."""
