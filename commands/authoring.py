"""Commands for writing parsers: new, try, shell and check."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from commands.console import plural, program, say
from commands.logs import show_logs
from commands.options import fetch_options, given, rate_option
from model.errors import SkitterError, UsageError
from model.site import Site
from support.text import printable

if TYPE_CHECKING:
    from page.page import Page

TEMPLATE = '''\
"""One function for each type of page.

Try one:       {program} try {file} URL --parser parse_item
Keep a sample: add --save, and later run {program} check {file}
Crawl:         {program} {file}
"""

from skitter import Page, Site


def parse_list(page: Page):
    more = page.follow("a[rel=next], a.next, .next a", parse_list)
    yield from more
    # Narrow "a" to the links that lead to items.
    lists = {{page.url, *(request.url for request in more)}}
    yield from (request for request in page.follow("a", parse_item) if request.url not in lists)


def parse_item(page: Page):
    # A string takes the first match, and a list takes them all.
    yield {{"url": page.url, **page.fields(title="title", headings=["h1"])}}


site = Site({url}, parse_list)
'''


@click.command()
@click.argument("name")
@click.argument("url")
def new(name: str, url: str) -> None:
    """Write NAME.py, a site module for URL that runs as it is."""
    from support.urls import typed_url

    path = module_path(name)
    write_new(
        path, TEMPLATE.format(program=program(), file=path.name, url=json.dumps(typed_url(url)))
    )
    say(f"Wrote {path}. See what it finds: {program()} try {path}")


def module_path(name: str) -> Path:
    """Return the file for a site of this name."""
    path = Path(name if name.endswith(".py") else f"{name}.py")
    if not re.fullmatch(r"[\w-]+", path.stem) or "://" in name:
        raise UsageError(f"{name!r} is no name for a module: use letters, digits and _")
    return path


def write_new(path: Path, source: str) -> None:
    """Write a file that must not exist yet."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(source)
    except OSError as error:
        raise SkitterError(f"cannot write {path}: {error.strerror}") from None


@click.command("try")
@click.argument("site")
@click.argument("url", required=False)
@click.option("--parser", metavar="NAME", help="The function to run.  [the site's first]")
@click.option(
    "--arg",
    "own_args",
    metavar="NAME=VALUE",
    multiple=True,
    help="An argument for it: JSON or text.",
)
@click.option(
    "--url", "base", metavar="URL", help="Where a saved file came from.  [the site's start]"
)
@click.option("--save", is_flag=True, help="Keep the page and its result as a sample for `check`.")
@rate_option
@fetch_options
def try_(
    site: str,
    url: str | None,
    parser: str | None,
    own_args: tuple[str, ...],
    base: str | None,
    save: bool,
    **options: Any,
) -> None:
    """Run one parser on one page, or on a saved file, and show its items and links.

    SITE may be a bare URL. For a rendered page, it also shows the JSON calls behind the values.
    """
    from crawler.preview import Preview
    from page import samples
    from page.generic import parse_page
    from support.loader import is_url, load_site

    if is_url(site) and save:
        raise UsageError("--save keeps a sample beside a site's file, so give that file first")
    loaded = Site(site, parse_page) if is_url(site) else load_site(site)
    show_logs()
    preview = Preview(loaded, given(options), base or url)
    keywords = preview.start_args(parser) | dict(map(_read_arg, own_args))
    name = preview.choose_parser(parser, keywords)
    page = preview.page(url, base)
    say(f"{name} on {page.url}\n")  # first, as a redirect may be why the parser raises
    page.watch()
    try:
        result = preview.parse(name, page, keywords)
    except SkitterError as error:
        hints = [*preview.hints(name, page, None), *_data_calls(page, [])]
        raise SkitterError("\n".join([str(error), *hints])) from None
    say(plural(len(result["items"]), "item"))
    for item in result["items"]:
        say(json.dumps(item, indent=2, ensure_ascii=False))
    say(f"\n{plural(len(result['requests']), 'request')}")
    for request in result["requests"]:
        say(f"  {request}")
    for hint in preview.hints(name, page, result):
        say(f"\n{hint}")
    for line in _data_calls(page, result["items"]):
        say(line)
    if page.screenshot:
        say(f"\nScreenshot: {page.screenshot}")
    if page.warning:
        say(f"\nWarning: {page.warning}")
    if save:
        path = samples.save(loaded, url or page.url, page, name, keywords, result)
        say(f"\nSaved {path}. To rerun the samples: {program()} check {site}")


def _data_calls(page: "Page", items: list[dict[str, Any]]) -> Iterator[str]:
    """Yield the lines that show how to get a rendered page's values with no browser."""
    if not page.responses:
        return
    from crawler.parsing.data_calls import find_sources, request_for

    sources = find_sources(page, items)
    yield ""
    if not sources:
        yield f"The page made {plural(len(page.responses), 'JSON call')}, with none of its values."
        return
    yield "These JSON calls hold the page's values. Fetching them needs no browser:"
    for source in sources:
        yield f"  {request_for(source.call)}"
        for field, path in source.paths.items():
            yield f"      {field}: page.json(){path}".rstrip()
        if source.others:
            yield f"      The page made {plural(source.others, 'more call')} like it."


@click.command()
@click.argument("url")
@fetch_options
def shell(url: str, **options: Any) -> None:
    """Open a Python prompt with `page` ready. URL may be a saved file."""
    import code
    import contextlib

    import skitter
    from crawler.preview import Preview
    from page.generic import parse_page

    start = "http://localhost/" if Path(url).is_file() else url
    preview = Preview(skitter.Site(start, parse_page), given(options))
    names = {name: getattr(skitter, name) for name in skitter.__all__}
    names |= {
        "page": preview.page(url),
        "fetch": lambda link: preview.page(names["page"].urljoin(link) or link),
    }
    with contextlib.suppress(ImportError):
        import readline
        import rlcompleter

        readline.set_completer(rlcompleter.Completer(names).complete)
        readline.parse_and_bind("tab: complete")
    hint = "Try page.css('title::text').get(), page.links() or page = fetch(url)."
    banner = printable(f"page = {names['page']!r}\n{hint}")
    code.interact(banner, local=names, exitmsg="")


@click.command()
@click.argument("site")
@click.option("--update", is_flag=True, help="Accept the new results.")
def check(site: str, update: bool) -> None:
    """Rerun a site's saved samples offline, and show what changed."""
    from crawler.preview import Preview
    from page import samples
    from support.loader import load_site

    loaded = load_site(site)
    preview = Preview(loaded, {}, "http://localhost/")
    folder = samples.folder_of(loaded)
    paths = sorted(folder.glob("*.json"))
    if not paths:
        raise SkitterError(
            f"{folder} has no samples. Save one with: {program()} try {site} URL --save"
        )
    wrong = changed = 0
    for path in paths:
        try:
            sample, page = samples.load(path)
            result = preview.parse(sample.parser, page, sample.args)
        except SkitterError as error:
            say(f"ERROR    {path.name}\n{error}")
            wrong += 1
            continue
        lines = samples.difference(sample.result, result)
        if not lines:
            say(f"ok       {path.name}")
            continue
        changed += 1
        say(f"{'updated' if update else 'CHANGED'}  {path.name}")
        for line in lines:
            say(f"    {line}")
        if update:
            samples.write(path, replace(sample, result=result))
    hint = " If the new results are right, add --update." if changed and not update else ""
    say(f"{plural(len(paths), 'sample')}: {changed} changed, {wrong} with errors.{hint}")
    sys.exit(3 if wrong or (changed and not update) else 0)


def _read_arg(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--arg must look like name=value, not {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


COMMANDS = (new, try_, shell, check)
