"""The demo site's pages. Each is worked out from its path, so the site can be of any size."""

import re
from datetime import date, timedelta

PER_PAGE = 20
CITIES = (
    "Paris",
    "Lagos",
    "São Paulo",
    "Zürich",
    "北京",
    "Oslo",
    "Lima",
    "Kraków",
    "Pune",
    "Perth",
)
GIVEN = ("Ada", "Bo", "Chidi", "Dalia", "Emil", "Farah", "Gus", "Hana", "Iñigo", "Jun", "Kemi")
FAMILY = (
    "Quillfeather",
    "Mossbank",
    "Tindervale",
    "Oakenshaw",
    "Pebblewick",
    "Fernhollow",
    "Nettlecombe",
)
WORK = (
    "baker",
    "cartographer",
    "nurse",
    "welder",
    "translator",
    "beekeeper",
    "pilot",
    "软件工程师",
)
HOBBIES = ("chess", "rowing", "pottery", "birding", "书法", "climbing", "jazz")


def page(path: str, people: int) -> str | None:
    """Return the page at this path, on a site of so many people. Person n is in city n % 10."""
    if path == "/":
        links = [_link("city", f"/city/{n}/1", name) for n, name in enumerate(CITIES[:people])]
        return layout("Cities", f"<ul>{''.join(links)}</ul>")
    if found := re.fullmatch(r"/city/(\d)/([1-9]\d{0,9})", path):
        return _listing(int(found[1]), int(found[2]), people)
    if (found := re.fullmatch(r"/person/(\d{1,12})", path)) and int(found[1]) < people:
        return _profile(int(found[1]))
    return None


def _listing(city: int, number: int, people: int) -> str | None:
    residents = range(city, people, len(CITIES))
    shown = residents[(number - 1) * PER_PAGE : number * PER_PAGE]
    links = [_link("person", f"/person/{person}", name_of(person)) for person in shown]
    if len(residents) > number * PER_PAGE:
        links.append(_link("next", f"/city/{city}/{number + 1}", "More"))
    return layout(CITIES[city], f"<ul>{''.join(links)}</ul>") if shown else None


def _profile(person: int) -> str:
    joined = date(2020, 1, 1) + timedelta(days=person * 37 % 2000)
    hobbies = "".join(f"<li>{HOBBIES[(person + 3 * n) % 7]}</li>" for n in range(1 + person % 3))
    return layout(
        name_of(person),
        f"""<article data-id="{person}">
<p>Age <span class="age">{18 + person * 7 % 53}</span></p>
<p class="occupation">{WORK[person // 3 % len(WORK)]}</p>
<p>Joined <time datetime="{joined}">{joined.year}</time></p>
<ul class="hobbies">{hobbies}</ul>
<a href="/city/{person % len(CITIES)}/1">Neighbours</a>
</article>""",
    )


def name_of(person: int) -> str:
    """Invent the name of the person with this number."""
    return f"{GIVEN[person % len(GIVEN)]} {FAMILY[person % len(FAMILY)]}"


def _link(kind: str, href: str, text: str) -> str:
    return f'\n<li><a class="{kind}" href="{href}">{text}</a></li>'


def layout(title: str, content: str) -> str:
    """Wrap the content in the site's navigation and footer."""
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>{title}</title></head>
<body><nav><a href="/">All cities</a></nav>
<h1>{title}</h1>
{content}
<footer>Everyone on this site is invented.</footer></body></html>
"""
