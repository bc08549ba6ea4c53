"""How long this process waits for a back end's server. A crawl sits out a restart."""

from dataclasses import dataclass


@dataclass
class Patience:
    """Each limit is in seconds."""

    connection: float = 5.0
    answer: float = 30.0
    outage: float = 600.0  # for which a lost connection is tried again


PATIENCE = Patience()


def give_up_after(seconds: float) -> None:
    """Make this process fail quickly instead, as one that serves pages must."""
    PATIENCE.connection = PATIENCE.answer = seconds
    PATIENCE.outage = 0.0
