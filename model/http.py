"""A response's headers."""

import re
from collections.abc import Iterable
from typing import Any

# Headers with such names are left out of recordings and samples.
SECRET_HEADER = re.compile("cookie|auth|token|key|secret|session|csrf|xsrf", re.IGNORECASE)


class Headers(dict[str, str]):
    """Look-ups ignore letter case.

    A page's headers are read a dozen times, and this is ten times as quick as the
    CaseInsensitiveDict of `requests`. The stored names are in lower case.
    """

    __slots__ = ()

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> "Headers":
        return cls([(name.lower(), value) for name, value in pairs])

    def __getitem__(self, name: str) -> str:
        return dict.__getitem__(self, name.lower())

    def __contains__(self, name: Any) -> bool:
        return dict.__contains__(self, name.lower())

    def get(self, name: str, default: Any = None, /) -> Any:
        return dict.get(self, name.lower(), default)
