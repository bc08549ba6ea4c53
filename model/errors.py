"""The errors that end a command. Each carries a message written for the user."""

import importlib.util


class SkitterError(Exception):
    """The work could not run, or could not go on. Whatever was stored is intact."""


class UsageError(SkitterError, ValueError):
    """A setting, URL or file that the user gave is wrong."""


class RolledBackError(SkitterError):
    """The store has lost changes that it had confirmed, as when Redis restarts from a snapshot."""


def require(module: str, extra: str, feature: str) -> None:
    """Say what to install, before any work starts, when an optional feature is missing."""
    if importlib.util.find_spec(module) is None:
        raise SkitterError(f'{feature} needs the "{extra}" extra: {install_command(extra)}')


def install_command(extra: str) -> str:
    """Return the command that installs an extra."""
    project = "." if __package__ == "model" else "skitter"  # the checkout, or as installed
    return f'pip install "{project}[{extra}]"'
