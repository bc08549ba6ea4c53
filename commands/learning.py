"""The commands that find selectors: learn and repair."""

import difflib
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from commands.authoring import module_path, write_new
from commands.console import plural, program, say, table
from commands.logs import show_logs
from commands.options import fetch_options, given, queue_option, rate_option
from model.errors import UsageError

if TYPE_CHECKING:
    from crawler.learning.learn import Learnt
    from page.learning.fields import Field

ROWS_SHOWN = 3  # of each list page
CELL_WIDTH = 32
# The settings that go into the site's file. None of them is secret.
_RENDERING = ("render", "wait_for", "click", "scroll", "max_actions")
_KEPT_SETTINGS = (*_RENDERING, "ignore_robots", "user_agent", "transport", "rate")


@click.command()
@click.argument("name")
@click.argument("examples", nargs=-1, metavar="URL FIELD=VALUE... [URL FIELD=VALUE...]")
@click.option("--from", "list_url", metavar="URL", help="The list that leads to such pages.")
@click.option("--single", is_flag=True, help="Each page shows one thing, and is not a list.")
@rate_option
@fetch_options
def learn(
    name: str, examples: tuple[str, ...], list_url: str | None, single: bool, **options: Any
) -> None:
    """Write NAME.py from values that you have copied from one or two pages."""
    from crawler.learning import learn as learning
    from crawler.learning.examples import read_examples
    from crawler.learning.module_text import module_text
    from crawler.preview import Preview
    from model.site import Site
    from page.page import file_item
    from support.urls import typed_url

    path = module_path(name)
    for taken in (path, path.parent / "samples" / path.stem):
        if taken.exists():
            raise UsageError(f"{taken} exists, and is left as it is. Choose another name.")
    typed, lists = read_examples(examples)
    list_url = typed_url(list_url) if list_url else None
    settings = given(options)
    show_logs()
    site = Site([each.url for each in typed] + [list_url or typed[0].url], file_item)
    with Preview(site, settings).fetching() as fetch:
        learnt = learning.learn(typed, lists, list_url, fetch, is_single=single)
    kept = {key: settings[key] for key in _KEPT_SETTINGS if key in settings}
    write_new(path, module_text(learnt, kept))
    _show(learnt, _save_samples(path, learnt))
    say(f"\nWrote {path} and its samples. Crawl it: {program()} {shlex.quote(str(path))}")
    if needed := settings.keys() - kept.keys():
        say(f"Give these settings again, as the file lacks them: {', '.join(sorted(needed))}")
    if not (list_url or learnt.rows):
        say("It reads only the examples. With --from LIST_URL it learns the way to the others too.")


def _save_samples(path: Path, learnt: "Learnt") -> dict[str, list[dict[str, Any]]]:
    """Run the new file on each page. Keep the examples as samples, and return each page's items."""
    from crawler.preview import Preview
    from page import samples
    from support.loader import load_site

    site = load_site(str(path))
    preview, items = Preview(site, {}), {}
    for page in learnt.examples + learnt.further:
        result = preview.parse("parse_item", page, {})
        items[page.url] = result["items"]
        if page in learnt.examples:
            samples.save(site, page.url, page, "parse_item", {}, result)
    for page in learnt.lists[:1] if learnt.item_links else ():
        samples.save(site, page.url, page, "parse_list", {}, preview.parse("parse_list", page, {}))
    return items


def _show(learnt: "Learnt", items: dict[str, list[dict[str, Any]]]) -> None:
    selectors = [(each.name, each.step.text) for each in learnt.fields]
    for label, css in (
        ("each record", learnt.rows),
        ("links", learnt.item_links),
        ("next page", learnt.next_link),
    ):
        selectors += [(f"({label})", css)] if css else []
    names = [each.name for each in learnt.fields]
    rows = [("page", *names)]
    for url, found in items.items():
        path = "/" + url.split("/", 3)[3]
        rows += [
            (path[-CELL_WIDTH:], *(_cell(item[name]) for name in names))
            for item in found[:ROWS_SHOWN]
        ]
    for line in [*table(selectors), "", *table(rows)]:
        say(f"  {line}".rstrip())
    remarks = list(learnt.remarks)
    if not learnt.further and not learnt.rows:
        remarks.append("No further page was found to check on. Add one as a URL with no values.")
    for each in learnt.fields:
        empty = [url for url, found in items.items() if not any(item[each.name] for item in found)]
        if each.rival:
            remarks.append(_open_choice(each))
        elif empty:
            remarks.append(
                f"{each.name} is empty on {plural(len(empty), 'page')}. If it should not be, learn "
                f"again and add: {shlex.quote(empty[-1])} {each.name}=VALUE"
            )
    for remark in remarks:
        say(f"\n{remark}")


def _open_choice(field: "Field") -> str:
    from page.learning.values import read

    assert field.rival is not None
    choice = f"The examples leave {field.name} open: {field.step.text} or {field.rival.text}."
    if field.disputed is None:
        return f"{choice} The first was taken. To be sure, add a page on which they differ."
    one, other = (_cell(read(field.disputed, step)[0]) for step in (field.step, field.rival))
    url = shlex.quote(field.disputed.page.url)
    return (
        f"{choice} The first was taken. On {url} they give {one} and {other}. "
        f"To settle it, learn again and add: {url} {field.name}=VALUE"
    )


def _cell(value: object) -> str:
    text = ", ".join(value) if isinstance(value, list) else str(value or "")
    return (text if len(text) <= CELL_WIDTH else text[: CELL_WIDTH - 3] + "...") or "-"


@click.command()
@click.argument("site")
@click.option("--write", is_flag=True, help="Change the site's file.")
@click.option("--job", metavar="DIR", help="The job with the last good run.  [the site's]")
@queue_option
@rate_option
@fetch_options
def repair(site: str, write: bool, job: str | None, queue: str | None, **options: Any) -> None:
    """Find new selectors for those that broke, from the values of the last good run."""
    from crawler.learning.repairing import repair_site
    from support.atomic import replacing

    show_logs()
    file, repairs = repair_site(site, job, queue, given(options))
    changes = {use: text for each in repairs.values() for use, text in each.changes.items()}
    new = file.changed(changes)
    name = file.path.name
    for line in difflib.unified_diff(
        file.source.splitlines(), new.splitlines(), name, name, n=1, lineterm=""
    ):
        say(line)
    for parser, each in repairs.items():
        for purpose, found in each.mended.items():
            say(
                f"Mended in {parser}: {purpose}. It agrees with the last good run on "
                f"{found.agreeing_pages} of {plural(found.pages, 'page')}."
            )
        for purpose, why in each.left.items():
            say(f"Left alone in {parser}: {purpose}, as {why}.")
    is_whole = not any(each.left for each in repairs.values())
    if changes and write:
        mode = file.path.stat().st_mode
        with replacing(file.path) as temporary:
            temporary.write_bytes(new.encode(file.encoding))
            temporary.chmod(mode)
        say(f"Wrote {name}. Crawl it again, and save new samples with `try --save`.")
    elif changes:
        say("Nothing was changed. To apply this, add --write.")
    elif is_whole:
        say("No selector is broken on the pages that were checked.")
    sys.exit(0 if is_whole else 3)


COMMANDS = (learn, repair)
