"""The demo's item."""

from dataclasses import dataclass
from datetime import date


@dataclass
class Profile:
    """One invented person."""

    id: int
    name: str
    city: str
    age: int
    occupation: str
    joined: date
    hobbies: list[str]
