"""The benchmark's sites, as static files, and the nginx that serves them on loopback."""

import contextlib
import json
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path

import trustme

PER_LIST = 50
MANUALS = {
    "python": "/usr/share/doc/python3.11/html",
    "postgresql": "/usr/share/doc/postgresql-doc-15/html",
}
WORDS = "oak brass linen amber slate cedar ivory copper wool fern clay glass moss iron silk".split()  # noqa: SIM905

# Each listener is the same files under other conditions. The endless site is made of the
# request's own path, so that a million pages need no disk.
CONFIG = """
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off; master_process off; pid {root}/nginx.pid; error_log {root}/error.log;
worker_rlimit_nofile 16384;
events {{ worker_connections 8192; }}
http {{
  access_log off; keepalive_requests 10000000; sendfile off; charset utf-8;
  include /etc/nginx/mime.types; root {root}/www;
  client_body_temp_path {root}/t; proxy_temp_path {root}/t; fastcgi_temp_path {root}/t;
  uwsgi_temp_path {root}/t; scgi_temp_path {root}/t;
  server {{
    listen 127.0.0.1:{plain} backlog=4096;
    location ~ ^/endless/\\d+/(.*)$ {{ alias {root}/www/$1; }}
    {manuals}
  }}
  server {{
    listen 127.0.0.1:{slow} backlog=4096;
    location / {{ echo_sleep 0.05; echo_exec @file; }}
    location /second/ {{ default_type text/html; echo_sleep 1; echo "<title>slow</title>"; }}
    location @file {{ }}
  }}
  server {{
    listen 127.0.0.1:{tls} ssl http2; gzip on; gzip_comp_level 1;
    ssl_certificate {root}/server.pem; ssl_certificate_key {root}/server.pem;
    location /list/ {{ add_header Set-Cookie "session=$request_id; Path=/; Secure"; }}
    location /product/ {{ if ($cookie_session = "") {{ return 403; }} }}
  }}
  server {{
    {hosts}
    location /stalled/ {{ default_type text/html; echo_sleep 8; echo "<title>late</title>"; }}
  }}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def host(number):
    return f"127.0.{1 + number // 250}.{1 + number % 250}"


def _page(title, content, dice):
    def words(count):
        return " ".join(dice.choices(WORDS, k=count))

    menu = "".join(f'<li><a href="/topic/{n}">{words(2)}</a></li>' for n in range(30))
    reviews = "".join(
        f'<div class="review"><b>{words(2)}</b><p>{words(65)}</p></div>' for _ in range(25)
    )
    return (
        f'<!doctype html><html><head><meta charset="utf-8"><title>{title}</title></head><body>'
        f"<nav><ul>{menu}</ul></nav><main>{content}</main><aside>{reviews}</aside></body></html>"
    )


def write_shop(www, products):
    """Products of 13 kB, lists of 50 that each link to the next ten, and the same as JSON."""
    dice = random.Random(1)
    for folder in ("list", "product", "api/list", "api/product"):
        (www / folder).mkdir(parents=True)
    (www / "robots.txt").write_text("User-agent: *\nDisallow: /private/\n")
    for n in range(products):
        name, tags = " ".join(dice.sample(WORDS, 3)), dice.sample(WORDS, 4)
        facts = {"sku": f"S{n}", "name": name, "price": f"{n % 97}.50", "tags": tags}
        content = (
            f'<h1>{name}</h1><span class="sku">S{n}</span><p class="price">{facts["price"]}</p>'
            f'<img class="photo" src="/photo/{n}.jpg">'
            f'<ul class="tags">{"".join(f"<li>{tag}</li>" for tag in tags)}</ul>'
        )
        (www / f"product/{n}.html").write_text(_page(name, content, dice))
        facts["reviews"] = [" ".join(dice.choices(WORDS, k=30)) for _ in range(10)]
        (www / f"api/product/{n}.json").write_text(json.dumps(facts))
    for first in range(0, products, PER_LIST):
        number, ids = first // PER_LIST, range(first, min(first + PER_LIST, products))
        pager = [n for n in range(number + 1, number + 11) if n * PER_LIST < products]
        links = "".join(f'<a class="product" href="../product/{n}.html">{n}</a>' for n in ids)
        links += "".join(f'<a class="next" href="{n}.html">{n}</a>' for n in pager)
        (www / f"list/{number}.html").write_text(_page("List", links, dice))
        listing = {"products": [f"../product/{n}.json" for n in ids]}
        listing["next"] = [f"{n}.json" for n in pager]
        (www / f"api/list/{number}.json").write_text(json.dumps(listing))


@contextlib.contextmanager
def serve(root: Path, products: int):
    """Yield the ports: plain, slow (50 ms a page), tls, and many (on 500 loopback addresses)."""
    if not (nginx := shutil.which("nginx") or shutil.which("/usr/sbin/nginx")):
        raise SystemExit("The benchmark needs nginx: apt-get install nginx-light")
    write_shop(root / "www", products)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(root / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        root / "server.pem"
    )
    ports = {name: free_port() for name in ("plain", "slow", "tls", "many")}
    manuals = " ".join(f"location /{name}/ {{ alias {path}/; }}" for name, path in MANUALS.items())
    hosts = " ".join(f"listen {host(n)}:{ports['many']};" for n in range(500))
    (root / "nginx.conf").write_text(
        CONFIG.format(root=root, manuals=manuals, hosts=hosts, **ports)
    )
    with running([nginx, "-e", root / "error.log", "-c", root / "nginx.conf"], ports["plain"]):
        yield ports


@contextlib.contextmanager
def running(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            for _ in range(200):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield
        finally:
            server.terminate()
