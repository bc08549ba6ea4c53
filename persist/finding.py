"""Finds the crawl that a command names: by its folder, its site's file or its short name."""

import contextlib
import re
from pathlib import Path

from model.errors import SkitterError, UsageError
from persist.folder import HOME, LABEL, CrawlFolder, Label, crawl_name, from_here, read_label
from persist.stores.registry import backend_of
from support.text import redact

_INSIDE_A_CRAWL = re.compile(r"replay|trial(-\d+)?")


def find_crawl(given: str | None, queue: str | None = None) -> CrawlFolder:
    """Return the crawl that `given` names, or the only one here. It must have had a run."""
    folder = _locate(given, queue)
    if not folder.history().current:
        raise UsageError(f"there is no job or queue {folder.name} on {redact(folder.queue)}")
    return folder


def local_crawls() -> list[Path]:
    """Return the crawls under crawls/, and any others one or two folders below here."""
    labels = [*Path().glob(f"*/*/{LABEL}"), *Path().glob(f"*/{LABEL}")]
    folders = [label.parent for label in labels if (label.parent / "lock").exists()]
    return sorted(folder for folder in folders if not _is_inside_a_crawl(folder))


def label_of(folder: Path) -> Label:
    """Return the crawl's label, or a blank one if that cannot be read."""
    with contextlib.suppress(SkitterError):
        return read_label(folder)
    return Label("", "")


def _locate(given: str | None, queue: str | None) -> CrawlFolder:
    if given is None:
        candidates = local_crawls()
    else:
        exact = [path for path in (Path(given), HOME / given) if (path / LABEL).is_file()]
        candidates = exact[:1] or _crawls_of(given)
    candidates = [path for path in candidates if not label_of(path).is_trial] or candidates
    if len(candidates) > 1:
        raise UsageError(f"which job? {', '.join(str(path) for path in sorted(candidates))}")
    if not candidates and given and queue and backend_of(queue).is_distributed:
        return CrawlFolder(given, queue)
    if not candidates:
        place = f"at {given}, nor " if given else ""
        raise UsageError(
            f"there is no job {place}under {HOME}/ or queues/ here. "
            "For one on Redis or Kafka, add --queue URL."
        )
    label = read_label(candidates[0])
    if not queue and "***" in label.queue:
        raise UsageError(f"this job is on {label.queue}. Give that URL in full with --queue.")
    if not backend_of(queue or label.queue).is_durable:
        raise UsageError(f"{candidates[0]} ran with --queue memory, so it kept no state")
    return CrawlFolder(label.name, queue or label.queue, candidates[0])


def _crawls_of(site: str) -> list[Path]:
    file = Path(site)
    labels = HOME.glob(f"{crawl_name(file.stem)}-{'?' * 8}/{LABEL}")
    named = sorted(label.parent for label in labels)
    if not ((file.suffix == ".py" and file.is_file()) or len(file.parts) > 1):
        return named
    # Files of one name may stand in several folders.
    wanted = from_here(file)
    own = [path for path in named if label_of(path).site in (wanted, "")]
    return own or [path for path in local_crawls() if label_of(path).site == wanted]


def _is_inside_a_crawl(folder: Path) -> bool:
    if not _INSIDE_A_CRAWL.fullmatch(folder.name):
        return False
    return folder.name == "replay" or (folder.parent / "state").is_dir()
