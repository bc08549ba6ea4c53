"""Reads and scores WCXB, Murrough Foley's Web Content Extraction Benchmark (CC BY 4.0)."""

import gzip
import json
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit


@dataclass
class Sample:
    url: str
    kind: str
    content: str  # the right answer
    file: Path

    def html(self):
        return gzip.decompress(self.file.read_bytes()).decode(errors="replace")

    @property
    def site(self):
        return urlsplit(self.url).netloc.removeprefix("www.") or self.file.name[:4]

    @property
    def fold(self):
        """One of five parts, by site, so that a part can be held out of training."""
        return zlib.crc32(self.site.encode()) % 5


def read_split(folder, split):
    """Return the samples of "dev", or those of "test" that are not also in "dev"."""
    samples = []
    for file in sorted(Path(folder, split, "ground-truth").glob("*.json")):
        if split == "test" and Path(folder, "dev", "ground-truth", file.name).exists():
            continue
        data = json.loads(file.read_bytes())
        kind = (data.get("_internal") or {}).get("page_type") or {}
        kind = kind if isinstance(kind, str) else kind.get("primary", "article")
        content = data["ground_truth"].get("main_content") or ""
        html = Path(folder, split, "html", f"{file.stem}.html.gz")
        samples.append(Sample(data.get("url") or "", kind, content, html))
    if not samples:
        raise SystemExit(f"{folder} has no {split}/ground-truth/*.json. Is it a copy of WCXB?")
    return samples


def words(text):
    return re.findall(r"\w+", text.lower())


def word_f1(text, answer):
    """The benchmark's own measure: the F1 of the two bags of words."""
    found, wanted = Counter(words(text)), Counter(words(answer))
    if not wanted:
        return float(not found)
    return 2 * (found & wanted).total() / (found.total() + wanted.total())
