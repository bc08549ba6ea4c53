"""The options of a crawl, built from the fields of `Settings`."""

from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from model.request import Render
from model.settings import MB, Settings, option_of
from persist.outputs.registry import describe_formats

F = TypeVar("F", bound=Callable[..., Any])
_NO_VALUE = "yes"  # what click gives for an option such as --sitemap when its value is left out

# These options are not settings. Each is listed under the setting that it follows in --help.
_COMMAND_LINE_ONLY = {
    "sitemap": [
        click.option(
            "--field",
            metavar="NAME=CSS...",
            multiple=True,
            help="With a bare URL: keep this field. NAME[] keeps every match.",
        ),
        click.option(
            "--each",
            metavar="CSS",
            help="With --field: make an item of each element that matches.",
        ),
        click.option(
            "--follow",
            metavar="CSS...",
            multiple=True,
            help="With a bare URL: follow only these links.",
        ),
    ],
    "scheduler": [
        click.option("--dashboard", is_flag=True, help="Watch it in a browser."),
        click.option("-v", "--verbose", is_flag=True, help="Log each request, and debug lines."),
        click.option("-q", "--quiet", is_flag=True, help="Show only warnings and trouble."),
    ],
}


def crawl_options(command: F) -> F:
    """Give a command every option of a crawl."""
    for setting in reversed(fields(Settings)):  # click lists the last one that is added first
        for add_option in reversed(_COMMAND_LINE_ONLY.get(setting.name, [])):
            command = add_option(command)
        if option_of(setting).help:
            command = _click_option(setting)(command)
    return command


def fetch_options(command: F) -> F:
    """Give a command the options that affect a single fetch."""
    for setting in reversed(fields(Settings)):
        if option_of(setting).fetch:
            command = _click_option(setting)(command)
    return command


def rate_option(command: F) -> F:
    """Give a command that fetches several pages --rate."""
    [setting] = [each for each in fields(Settings) if each.name == "rate"]
    return _click_option(setting)(command)


def queue_option(command: F) -> F:
    """Give a command --queue, with which it finds a crawl or a task queue on a server."""

    def check(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
        from persist.stores.registry import backend_of

        if value and not backend_of(value).is_durable:
            raise click.BadParameter("it must be a URL, such as redis://localhost:6379")
        return value

    help = "The Redis or Kafka that holds it."
    return click.option("--queue", "--backend", metavar="URL", callback=check, help=help)(command)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Keep only the options that were typed, so that the site's own settings hold for the rest."""
    source_of = click.get_current_context().get_parameter_source
    return {
        name: value
        for name, value in options.items()
        if source_of(name) is not ParameterSource.DEFAULT
    }


def _click_option(setting: Field[Any]) -> Callable[[F], F]:
    """Build the option for a setting. The field's type decides what kind of option it is."""
    option = option_of(setting)
    details: dict[str, Any] = {"metavar": option.metavar, "help": _help(setting)}
    if option.choices:
        details.update(type=click.Choice(option.choices), metavar="|".join(option.choices))
    elif setting.type in (bool, bool | Render):
        details.update(is_flag=True)
    elif setting.type == bool | str:  # its value may be left out
        details.update(is_flag=False, flag_value=_NO_VALUE, callback=_true_if_no_value)
        details.update(metavar=f"[{option.metavar}]")
    elif setting.type in (tuple[str, ...], dict[str, str], dict[str, Any]):
        details.update(multiple=True, metavar=f"{option.metavar}...")
    elif setting.type in (int, int | None) and not option.size:
        details.update(type=int)
    elif setting.type in (float, float | None):
        details.update(type=float)
    flags = option.flags or ["--" + setting.name.replace("_", "-")]
    return click.option(*flags, setting.name, **details)


def _help(setting: Field[Any]) -> str:
    """Return the help text, followed by the default if there is one to show."""
    option, default = option_of(setting), setting.default
    if option.size and isinstance(default, int):
        return f"{option.help}  [{default // MB}MB]"
    if type(default) is float:
        return f"{option.help}  [{default:g}]"
    if type(default) in (int, str):
        return f"{option.help}  [{default}]"
    return option.help.replace("{formats}", describe_formats())


def _true_if_no_value(context: click.Context, parameter: click.Parameter, value: object) -> object:
    return True if value == _NO_VALUE else value
