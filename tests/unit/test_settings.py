"""Settings: how they are read and checked, and how their options are built."""

from dataclasses import dataclass

import click
import pytest
from click.testing import CliRunner

from commands import options
from model.errors import UsageError
from model.settings import Settings, option


def test_a_new_option_is_one_field(monkeypatch):
    @dataclass(frozen=True)
    class More(Settings):
        max_items: int = option(10, "Stop after this many items.", "N", least=1)

    monkeypatch.setattr(options, "Settings", More)

    @click.command()
    @options.crawl_options
    def command(**typed):
        click.echo(More.of(options.given(typed)).max_items)

    def run(*words):
        return CliRunner().invoke(command, words)

    assert "--max-items N Stop after this many items. [10]" in " ".join(
        run("--help").output.split()
    )
    assert (run().output, run("--max-items", "3").output) == ("10\n", "3\n")
    assert "max_items must be a whole number, 1 or more" in str(run("--max-items", "0").exception)


@pytest.mark.parametrize("pipeline", [len, [len], (len,)])
def test_a_pipeline_is_one_function_or_several(pipeline):
    assert Settings.of({"pipeline": pipeline}).pipeline == (len,)


def test_a_transport_may_be_an_object():
    own = object()
    assert Settings.of({"transport": own}).transport is own


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("pipeline", [len, "clean"], "a function or a list of functions, not a str"),
        ("pipeline", {len}, "a function or a list of functions, not a set"),
        ("before_request", [len], "a function, not a list"),
        ("after_response", "check", "a function, not a str"),
        ("transport", "wget", "one of curl, urllib3, browser-tls"),
        ("transport", None, "one of curl, urllib3, browser-tls"),
        ("engine", object(), "one of threads"),
        ("workers", None, "a whole number, 1 or more"),
        ("depth", 1.5, "a whole number, 0 or more"),
        ("timeout", 0, "a number, 0.001 or more"),
        ("max_size", "big", "a size such as"),
    ],
)
def test_a_wrong_value_is_named(name, value, message):
    with pytest.raises(UsageError, match=f"{name} must be {message}"):
        Settings.of({name: value})
