"""Samples: a saved page and what its parser gave, in samples/<site>/ beside the site's module."""

import difflib
import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from model.errors import SkitterError
from model.http import SECRET_HEADER
from model.rendering import Rendering
from model.site import Site
from page.page import Page
from support.atomic import replacing

Result = dict[str, list[Any]]  # a parser's "items" and "requests", as they are shown


@dataclass
class Sample:
    """The JSON file of a sample. The page's body is in a .page file beside it."""

    url: str
    status: int
    headers: dict[str, str]
    parser: str
    args: dict[str, Any]
    result: Result
    rendering: Rendering | None = None


def folder_of(site: Site) -> Path:
    """Return the folder of a loaded site's samples."""
    file = Path(os.path.relpath(site.file or ""))
    return file.parent / "samples" / file.stem


def save(
    site: Site, source: str, page: Page, parser: str, args: dict[str, Any], result: Result
) -> Path:
    """Keep a page, without its secret headers, and its result. Return the JSON file's path."""
    slug = re.sub(r"[^a-zA-Z0-9]+", "-", page.url.split("/", 3)[3]).strip("-")[:40] or "start"
    digest = hashlib.sha256(json.dumps([page.url, args, source]).encode()).hexdigest()[:6]
    path = folder_of(site) / f"{parser.rpartition(':')[2]}-{slug}-{digest}.json"
    headers = {
        name: value for name, value in page.headers.items() if not SECRET_HEADER.search(name)
    }
    with replacing(path.with_suffix(".page")) as temporary:
        temporary.write_bytes(page.body)
    seen = page.rendering
    if seen:
        calls = [replace(call, sent_headers={}, sent_body=b"") for call in seen.calls]
        seen = replace(seen, calls=calls, storage={})
    write(path, Sample(page.url, page.status, headers, parser, args, result, seen))
    return path


def write(path: Path, sample: Sample) -> None:
    """Write a sample's JSON file."""
    with replacing(path) as temporary:
        temporary.write_text(_pretty(msgspec.to_builtins(sample)) + "\n", encoding="utf-8")


def load(path: Path) -> tuple[Sample, Page]:
    """Read a sample and its page."""
    try:
        sample = msgspec.convert(json.loads(path.read_bytes()), Sample)
        body = path.with_suffix(".page").read_bytes()
    except (OSError, ValueError) as error:
        raise SkitterError(f"cannot read {path}: {error}") from None
    return sample, Page(sample.url, body, sample.headers, sample.status, None, sample.rendering)


def difference(saved: Result, now: Result) -> list[str]:
    """Return the lines of a diff between two results. The order of keys is no difference."""
    if _pretty(saved, sort_keys=True) == _pretty(now, sort_keys=True):
        return []
    old, new = _pretty(saved).split("\n"), _pretty(now).split("\n")
    return list(difflib.unified_diff(old, new, "saved", "now", lineterm="", n=2))


def _pretty(value: Any, *, sort_keys: bool = False) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False, sort_keys=sort_keys)
