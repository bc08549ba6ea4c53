"""Finds the job that a command names: by its folder, its site's file, or its name under crawls/."""

import contextlib
import re
from pathlib import Path

from model.errors import SkitterError, UsageError
from persist.folder import HOME, LABEL, CrawlFolder, Label, crawl_name, from_here, read_label
from persist.stores.registry import backend_of
from support.text import redact

_INSIDE_A_JOB = re.compile(r"replay|trial(-\d+)?")


def find_crawl(given: str | None, queue: str | None = None) -> CrawlFolder:
    folder = _locate(given, queue)
    if not folder.history().current:
        raise UsageError(f"there is no job or queue {folder.name} on {redact(folder.queue)}")
    return folder


def local_crawls() -> list[Path]:
    """The jobs under crawls/, and any others one or two folders below here."""
    labels = [*Path().glob(f"*/*/{LABEL}"), *Path().glob(f"*/{LABEL}")]
    folders = [label.parent for label in labels if (label.parent / "lock").exists()]
    return sorted(folder for folder in folders if not _is_inside_a_job(folder))


def label_of(job: Path) -> Label:
    """The job's label, or a blank one if that cannot be read."""
    with contextlib.suppress(SkitterError):
        return read_label(job)
    return Label("", "")


def _locate(given: str | None, queue: str | None) -> CrawlFolder:
    if given is None:
        candidates = local_crawls()
    else:
        exact = [path for path in (Path(given), HOME / given) if (path / LABEL).is_file()]
        candidates = exact[:1] or _jobs_of(given)
    candidates = [job for job in candidates if not label_of(job).is_trial] or candidates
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


def _jobs_of(site: str) -> list[Path]:
    file = Path(site)
    labels = HOME.glob(f"{crawl_name(file.stem)}-{'?' * 8}/{LABEL}")
    named = sorted(label.parent for label in labels)
    if not ((file.suffix == ".py" and file.is_file()) or len(file.parts) > 1):
        return named
    # Files of one name may stand in several folders.
    wanted = from_here(file)
    own = [job for job in named if label_of(job).site in (wanted, "")]
    return own or [job for job in local_crawls() if label_of(job).site == wanted]


def _is_inside_a_job(folder: Path) -> bool:
    if not _INSIDE_A_JOB.fullmatch(folder.name):
        return False
    return folder.name == "replay" or (folder.parent / "state").is_dir()
