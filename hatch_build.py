"""Builds the wheel as one package, `skitter`.

In the checkout the folders are top-level packages. Installed, they must not claim names such as
`model`, which users give to their own files, so they move under `skitter` and their imports follow.
"""

import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

NOT_SHIPPED = ("bench", "examples", "tests")
PACKAGES = [
    file.parent.name
    for file in Path(__file__).parent.glob("*/__init__.py")
    if file.parent.name not in NOT_SHIPPED
]
RENAMED = {"skitter.py": "__init__.py", "main.py": "__main__.py"}
IMPORT = re.compile(rf"^( *from )(?=({'|'.join(PACKAGES)})(\.\w+)* import )", re.MULTILINE)


class Requirements(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        lines = Path(self.root, "requirements.txt").read_text(encoding="utf-8").splitlines()
        metadata["dependencies"] = [need for line in lines if (need := line.split("#")[0].strip())]


class OnePackage(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.staging = Path(tempfile.mkdtemp())
        for name in PACKAGES:
            junk = shutil.ignore_patterns("__pycache__")
            shutil.copytree(Path(self.root, name), self.staging / name, ignore=junk)
        for name, installed in RENAMED.items():
            shutil.copy(Path(self.root, name), self.staging / installed)
        for module in self.staging.rglob("*.py"):
            source = module.read_text(encoding="utf-8")
            module.write_text(IMPORT.sub(r"\1skitter.", source), encoding="utf-8")
        (self.staging / "py.typed").touch()
        build_data["force_include"][str(self.staging)] = "skitter"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.staging)
