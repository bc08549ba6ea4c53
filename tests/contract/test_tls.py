"""Whom a crawl trusts, chains with a link missing, and faulty HTTP/2, on every transport."""

import datetime
import ipaddress
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

from fetcher.policy import addresses
from skitter import ParseResult, Request
from tests.contract.test_transports import with_an_adapter
from tests.helpers import (
    cli,
    crawl,
    exported,
    need_module,
    need_program,
    parse,
    paths,
    reasons,
    tree_paths,
    write_site,
)
from tests.proxies import Proxy
from tests.servers import Nginx
from tests.web import Answer, Raw, Web, html, redirect

# pytest undoes the same filter in fetcher/trust/chain.py.
pytestmark = pytest.mark.filterwarnings("ignore:Parsed a serial number")


@dataclass
class Issued:
    certificate: x509.Certificate
    key: ec.EllipticCurvePrivateKey

    @property
    def der(self):
        return self.certificate.public_bytes(Encoding.DER)

    @property
    def pem(self):
        return self.certificate.public_bytes(Encoding.PEM)

    def save_with_key(self, name):
        plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        Path(name).write_bytes(self.pem + self.key.private_bytes(Encoding.PEM, *plain))
        return Path(name).resolve()


def issue(name, issuer=None, issuer_url=None, *, is_authority=True, days=9):
    """Make a certificate. One that is named by an IP address is a server's."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    signer, is_server = issuer.key if issuer else key, name[0].isdigit()
    extensions = [
        (x509.BasicConstraints(is_authority and not is_server, None), True),
        (x509.KeyUsage(True, *[False] * 4, not is_server, *[False] * 3), True),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
    ]
    if is_server:
        address = x509.IPAddress(ipaddress.ip_address(name))
        extensions.append((x509.SubjectAlternativeName([address]), False))
    if issuer_url:
        place = x509.UniformResourceIdentifier(issuer_url)
        access = x509.AccessDescription(x509.AuthorityInformationAccessOID.CA_ISSUERS, place)
        extensions.append((x509.AuthorityInformationAccess([access]), False))
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - datetime.timedelta(9),
        now + datetime.timedelta(days),
    )
    for extension, is_critical in extensions:
        builder = builder.add_extension(extension, is_critical)
    return Issued(builder.sign(signer, hashes.SHA256()), key)


def serve(issuer, issuer_url=None, address="127.0.0.1", name=None):
    """Start a server that sends only its own certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(issue(name or address, issuer, issuer_url).save_with_key("server.pem"))
    server = Web(address, tls=context)
    server["/"] = html()
    return server


@pytest.fixture(autouse=True)
def root(monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    root = issue("root")
    Path("ca.pem").write_bytes(root.pem)
    return root


def failure(url, **settings):
    [reason] = reasons(crawl(url, **{"ca_file": "ca.pem", **settings})).values()
    assert "certificate" in reason
    return reason


@with_an_adapter
@pytest.mark.parametrize("place", ["SSL_CERT_FILE", "SSL_CERT_DIR", "system"])
def test_other_authorities_count_unless_a_ca_file_is_given(root, place, transport, monkeypatch):
    damaged = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    Path("damaged.pem").write_bytes(damaged + root.pem)
    Path("else.pem").write_bytes(issue("else").pem)
    if place == "system":
        monkeypatch.setattr("fetcher.policy.authorities.SYSTEM_FILES", ["damaged.pem"])
    elif place == "SSL_CERT_FILE":
        monkeypatch.setenv(place, "damaged.pem")
    else:
        Path("certs").mkdir()
        Path("certs/root.pem").write_bytes(root.pem)
        subprocess.run([need_program("openssl", "openssl"), "rehash", "certs"], check=True)
        monkeypatch.setenv(place, "certs")
    with serve(root) as site:
        failure(site.url, ca_file="else.pem", **transport)
        assert site.log == []
        assert paths(crawl(site.url, **transport)) == ["/"]


@with_an_adapter
def test_a_missing_intermediate_is_fetched_once(root, web, transport):
    upper = issue("upper", root)
    lower = issue("lower", upper, f"{web.origin}/moved")
    web["/lower"], web["/moved"] = lower.der, redirect("/upper")
    web["/upper"] = pkcs7.serialize_certificates([upper.certificate], Encoding.DER)
    with serve(lower, f"{web.origin}/lower") as site:
        site.tree(12)
        starts = [site.origin + path for path in tree_paths(12)]
        settings = {"retries": 0, "ignore_robots": True, "bearer": "secret", "cookie": "a=1"}
        report = crawl(starts, ca_file="ca.pem", **settings, **transport)
    assert paths(report) == tree_paths(12) == sorted(site.paths)
    assert [hit.path for hit in web.log] == ["/lower", "/moved", "/upper"]
    assert not any("Authorization" in hit.headers or "Cookie" in hit.headers for hit in web.log)


def test_an_intermediate_may_lead_to_a_root_of_the_environment(root, web, monkeypatch):
    need_module("gevent", "gevent")
    middle = issue("middle", root)
    web["/middle"] = middle.pem
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    with serve(middle, f"{web.origin}/middle") as site:
        cli(write_site(site.tree(6)), "--engine", "gevent", "-o", "out.jsonl")
    assert (exported(), web.paths) == (tree_paths(6), ["/middle"])


@with_an_adapter
@pytest.mark.parametrize("fault", ["own root", "other root", "forged", "no authority", "expired"])
def test_a_fetched_certificate_is_never_itself_trusted(root, web, fault, transport):
    impostor = issue("root")
    middle = {
        "own root": impostor,
        "other root": issue("middle", impostor, f"{web.origin}/root"),
        "forged": issue("middle", Issued(root.certificate, impostor.key)),
        "no authority": issue("middle", root, is_authority=False),
        "expired": issue("middle", root, days=-1),
    }[fault]
    web["/middle"], web["/root"] = middle.der, impostor.der
    with serve(middle, f"{web.origin}/middle") as site:
        assert "no chain leads to a trusted root" in failure(site.url, **transport)
    assert (site.log, len(web.hits("/middle"))) == ([], 1)


def test_a_completed_chain_must_still_name_the_host(root, web, transport):
    middle = issue("middle", root)
    web["/middle"] = middle.der
    with serve(middle, f"{web.origin}/middle", name="127.0.0.9") as site:
        failure(site.url, **transport)
    assert site.log == []


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Answer(bytes(100_000)), "larger than the size limit"),
        (Answer(status=404), "HTTP 404"),
        (redirect("/middle"), "HTTP 302"),
        (redirect("file:///ca.pem"), "not an http one"),
        (Answer(b"0\x82 not a certificate"), "no chain leads"),
    ],
    ids=range(5),
)
def test_a_bad_download_of_an_intermediate_is_named(root, web, answer, reason):
    web["/middle"] = answer
    with serve(issue("middle", root), f"{web.origin}/middle") as site:
        assert reason in failure(site.url)


def test_an_intermediate_that_drips_meets_a_deadline(root, web, monkeypatch):
    monkeypatch.setattr("fetcher.trust.trust.MAX_SECONDS", 0.5)
    web["/middle"] = Raw([b"HTTP/1.1 200 OK\r\n\r\n"] + [b"x"] * 600, 0.05)
    with serve(issue("middle", root), f"{web.origin}/middle") as site:
        assert "timed out" in failure(site.url)


def test_an_intermediate_obeys_the_address_rule(root, web, transport, monkeypatch):
    middle = issue("middle", root)
    web["/middle"] = middle.der
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.2")
    monkeypatch.setattr(addresses, "check_name", lambda host: None)  # as if DNS had led there
    try:
        site = serve(middle, f"{web.origin}/middle", "127.0.0.2")
    except OSError:
        pytest.skip("needs the loopback address 127.0.0.2: ifconfig lo0 alias 127.0.0.2")
    with site:
        assert "private address" in failure(site.url, **transport)
    assert web.log == []


@pytest.mark.parametrize("scheme", ["http", "socks5h"])
def test_an_intermediate_comes_through_the_proxy(root, web, scheme, transport):
    middle = issue("middle", root)
    web["/middle"] = middle.der
    with Proxy() as proxy, serve(middle, f"{web.origin}/middle") as site:
        settings = {"ca_file": "ca.pem", "proxy": f"{scheme}://{proxy.address}"}
        assert paths(crawl(site.url, **settings, **transport)) == ["/"]
    targets = [target for target, _ in proxy.log]
    assert sum(web.host in target for target in targets) == len(web.log) == 1
    assert sum(site.host in target for target in targets) >= 3  # the look at its chain too


def test_a_post_to_a_server_with_half_a_chain_is_sent_once_and_replayed(root, web):
    need_module("warcio", "warc")
    middle = issue("middle", root)
    web["/middle"] = middle.der
    with serve(middle, f"{web.origin}/middle") as site:
        start, settings = (
            Request(site.url, parse, data="a"),
            {"ca_file": "ca.pem", "ignore_robots": True},
        )
        assert paths(crawl(start, record=True, **settings)) == ["/"]
        assert paths(crawl(start, replay=True, **settings)) == ["/"]
    assert (len(site.log), len(web.log)) == (1, 1)


def in_front_of(web, root, header):
    """Return nginx with HTTP/2, which adds a header of HTTP/1.1 to the answers under /bad/."""
    server = issue("127.0.0.1", root).save_with_key("server.pem")
    relay = f"proxy_pass {web.origin}; proxy_set_header X-Protocol $server_protocol;"
    block = f"""listen 127.0.0.1:PORT ssl http2;
        ssl_certificate {server}; ssl_certificate_key {server};
        location / {{ {relay} }} location /bad/ {{ {relay} add_header {header}; }}"""
    return Nginx(Path.cwd(), block)


@pytest.mark.parametrize("header", ["Upgrade h2,h2c", "Keep-Alive timeout=5"])
def test_faulty_http2_falls_back_without_a_retry(root, web, header, transport):
    web["/"], web.otherwise = html("/bad/1", "/bad/2", "/bad/3"), html()
    with in_front_of(web, root, header) as nginx:
        url = f"https://127.0.0.1:{nginx.port}/"
        report = crawl(url, ca_file="ca.pem", retries=0, per_host=1, **transport)
    assert paths(report) == ["/", "/bad/1", "/bad/2", "/bad/3"]
    assert len(web.hits()) <= 5  # only the first is asked for twice


def test_a_first_post_is_answered_though_http2_is_faulty(root, web):
    web.otherwise = html()
    with in_front_of(web, root, "Upgrade h2,h2c") as nginx:
        start = Request(f"https://127.0.0.1:{nginx.port}/bad/", parse, data="a")
        assert paths(crawl(start, ca_file="ca.pem", ignore_robots=True)) == ["/bad/"]
    assert len(web.log) == 1


def then_post(page):
    return ParseResult([Request("/bad/", parse, data="a")])


def test_a_post_whose_answer_was_faulty_is_not_sent_again(root, web, transport):
    web.otherwise = html()
    with in_front_of(web, root, "Upgrade h2,h2c") as nginx:
        report = crawl(f"https://127.0.0.1:{nginx.port}/", then_post, ca_file="ca.pem", **transport)
    assert len(web.hits("/bad/")) == 1
    assert paths(report) == ["/bad/"] or "is not sent again" in reasons(report)["/bad/"]


def test_an_intermediate_in_an_origins_bundle_is_no_root(root, transport, monkeypatch):
    """Even if the check of a fetched chain were wrong, the transport would refuse it."""
    middle = issue("middle", issue("impostor"))
    monkeypatch.setattr("fetcher.trust.chain.missing_links", lambda *arguments: [middle.der])
    with serve(middle) as site:
        failure(site.url, **transport)
    assert site.log == []
