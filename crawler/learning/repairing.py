"""The steps of `repair`: read the last good run, fetch some of its pages, and mend each parser."""

import contextlib
from itertools import starmap
from pathlib import Path
from typing import Any

from crawler.learning.evidence import gather_witnesses
from crawler.learning.repair import Repair, repair
from crawler.learning.site_file import SiteFile, Use
from crawler.learning.trials import Trials
from crawler.preview import Preview
from model.errors import SkitterError, UsageError
from persist.finding import find_crawl
from persist.folder import CrawlFolder
from persist.items import read_pages
from support.loader import is_url, load_module, load_site


def repair_site(
    target: str, job: str | None, queue: str | None, settings: dict[str, Any]
) -> tuple[SiteFile, dict[str, Repair]]:
    """Return the site's file, and what came of each parser's repair. Nothing is written."""
    if is_url(target):
        raise UsageError("repair changes a site's file. For a bare URL, `learn` writes one.")
    site, module = load_site(target), load_module(target)
    file = SiteFile(Path(site.file or target))
    folder = _job_of(target, job or site.settings.get("job"), queue)
    if not (run := folder.history().last_good):
        raise SkitterError(f"{folder.path} has had no good run, so the right values are not known")
    with contextlib.closing(folder.open(run)) as store:
        _, first = next(read_pages(store))
        preview = Preview(site, settings, first.asked or first.url)
        with preview.fetching() as fetch:
            found = gather_witnesses(store, file.function_names, fetch)
    if not found:
        raise SkitterError(f"{file.path.name} has no parser that fetched a page then")
    repairs = {}
    for parser, witnesses in found.items():
        if isinstance(witnesses, str):
            why = f"none of its old pages could be fetched ({witnesses})"
            repairs[parser] = Repair(left={"everything": why})
            continue
        trials = Trials(preview.plan, module, file, parser, witnesses)
        repairs[parser] = repair(trials, file.uses_of(parser))
    _refuse_conflicts(file, repairs)
    return file, repairs


def _job_of(target: str, job: str | None, queue: str | None) -> CrawlFolder:
    try:
        return find_crawl(str(job or target), queue)
    except UsageError as error:
        raise UsageError(f"{error} Name the job with --job.") from None


def _refuse_conflicts(file: SiteFile, repairs: dict[str, Repair]) -> None:
    """A selector that parsers share may change only if each of them needs the same change."""
    unchecked = set(file.uses).difference(*map(file.uses_of, repairs))

    def is_disputed(use: Use, text: str) -> bool:
        for parser, each in repairs.items():
            wanted = {changed.literal: new for changed, new in each.changes.items()}
            is_shared = any(other.literal is use.literal for other in file.uses_of(parser))
            if is_shared and wanted.get(use.literal) != text:
                return True
        return any(other.literal is use.literal for other in unchecked)

    while disputed := [
        each for each in repairs.values() if any(starmap(is_disputed, each.changes.items()))
    ]:
        for each in disputed:
            why = "its parser shares a selector with another, which does not need the same change"
            each.left |= dict.fromkeys(each.mended, why)
            each.changes, each.mended = {}, {}
