"""Corners of the demo site for the recipes: a login, an API, a sitemap, images and a script."""

import json
from dataclasses import dataclass, field
from urllib.parse import parse_qs

from demo.pages import CITIES, layout, name_of, page

SESSION = "session=demo"
API_PAGE = 50

LOGIN = """<form method="post"><input type="hidden" name="csrf" value="f00d">
<input name="user"> <input name="password" type="password"> <button>Log in</button></form>
<p>The user is guest, and the password is open-sesame.</p>"""

APP = """<ul></ul><script>
fetch("/api/people", {method: "POST", body: "{}"}).then(r => r.json()).then(answer => {
  for (const person of answer.people)
    document.querySelector("ul").appendChild(document.createElement("li")).append(person.name)
})</script>"""


@dataclass
class Response:
    """What the demo's server sends."""

    text: str
    type: str = "text/html"
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def respond(path: str, body: str, cookies: str, people: int) -> Response:
    """Return the response for any path: one of these corners, a page of people, or a 404."""
    if text := page(path, people):
        return Response(text)
    match path.split("/")[1:]:
        case ["robots.txt"]:
            return Response(
                "User-agent: *\nDisallow: /private/\nSitemap: /sitemap.xml\n", "text/plain"
            )
        case ["sitemap.xml"]:
            urls = "".join(f"<url><loc>/person/{n}</loc></url>" for n in range(min(people, 50_000)))
            return Response(f"<urlset>{urls}</urlset>", "application/xml")
        case ["login"]:
            if parse_qs(body) != {"csrf": ["f00d"], "user": ["guest"], "password": ["open-sesame"]}:
                return Response(layout("Log in", LOGIN))
            return Response("", status=303, headers={"Location": "/members", "Set-Cookie": SESSION})
        case ["members"]:
            if SESSION not in cookies:
                return Response("", status=302, headers={"Location": "/login"})
            return Response(layout("Members", "".join(f"<li>{name_of(n)}</li>" for n in range(5))))
        case ["api", "people"]:
            first = int(json.loads(body or "{}").get("cursor") or 0)
            ids = range(first, min(first + API_PAGE, people))
            found = [{"id": n, "name": name_of(n)} for n in ids]
            cursor = str(ids.stop) if ids.stop < people else None
            return Response(json.dumps({"people": found, "next": cursor}), "application/json")
        case ["flags"]:
            return Response(
                layout("Flags", "".join(f'<img src="/flag/{n}.svg">' for n in range(len(CITIES))))
            )
        case ["flag", name] if name[:1].isdigit():
            square = f'<rect width="30" height="20" fill="hsl({int(name[0]) * 36} 60% 50%)"/>'
            svg = f'<svg xmlns="http://www.w3.org/2000/svg" width="30" height="20">{square}</svg>'
            return Response(svg, "image/svg+xml")
        case ["app"]:
            return Response(layout("Made by a script", APP))
    return Response("No such page", status=404)
