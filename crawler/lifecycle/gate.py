"""The gate that output files pass: a run that is not good never replaces what a good run wrote."""

import contextlib
import functools
from pathlib import Path

from crawler.assessment import read_assessment
from persist.folder import CrawlFolder
from persist.outputs.files import export_file, owner_of, writing
from persist.outputs.registry import format_of
from persist.stores.store import Store
from support.atomic import version_of


def write_file(
    folder: CrawlFolder, store: Store, path: Path, wanted: str | None, *, is_good: bool
) -> tuple[Path, str]:
    """Write a run's items. Return where they went, which may be beside `path`, and any remark."""
    aside = path.with_stem(f"{path.stem}.suspect")
    if is_good:
        remark = export_file(store, path, wanted)
        if not format_of(path).is_shared_by_crawls:  # those may hold other crawls' tables
            aside.unlink(missing_ok=True)
        return path, remark
    # A file that only such a run has written holds nothing that needs protecting.
    name = f"draft {path.resolve()}"
    with contextlib.closing(folder.open(0)) as history:
        if path.exists() and path.stat().st_size and history.get_metadata(name) != version_of(path):
            return aside, export_file(store, aside, wanted)
        remark = export_file(store, path, wanted)
        history.set_metadata(name, version_of(path))
    return path, remark


def write_folder(
    folder: CrawlFolder, store: Store, path: Path, wanted: str | None, *, is_good: bool
) -> tuple[Path, str]:
    """Do what `write_file` does, for a folder of Markdown files."""
    from persist.outputs import markdown_folder
    from persist.outputs.markdown_folder import INDEX, Reach, clear_folder

    crawl, reach = owner_of(store), Reach()
    if assessment := read_assessment(store):
        reach = Reach(assessment.coverage, assessment.is_whole and not store.counts().gaps)
    write = functools.partial(markdown_folder.write_folder, store, wanted, crawl=crawl, reach=reach)
    named = path.resolve() if path.name in ("", "..") else path
    aside = named.parent / f"{named.name}.suspect"
    with writing(path), contextlib.closing(folder.open(0)) as history:
        if is_good:
            remark = write(path)
            clear_folder(aside, crawl)
            return path, remark
        name = f"draft {path.resolve()}"
        is_draft = (path / INDEX).exists() and history.get_metadata(name) == version_of(
            path / INDEX
        )
        if any(path.glob("*")) and not is_draft:
            clear_folder(aside, crawl)
            return aside, write(aside)
        remark = write(path)
        history.set_metadata(name, version_of(path / INDEX))
    return path, remark
