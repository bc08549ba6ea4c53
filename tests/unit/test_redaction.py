"""Passwords and keys are hidden, and other text is left alone."""

import pytest

from support.text import holds_secret, redact


@pytest.mark.parametrize(
    "name",
    [
        *["api_key", "apiKey", "x-api-key", "key", "subscription-key", "AWSAccessKeyId", "appid"],
        *["token", "access_token", "authToken", "X-Amz-Security-Token", "client_secret"],
        *["sig", "Signature", "X-Amz-Signature", "X-Goog-Credential", "password", "pwd", "jwt"],
    ],
)
def test_a_secret_in_a_query(name):
    assert redact(f"https://a.test/?{name}=s%2F3&q=1 failed") == (
        f"https://a.test/?{name}=***&q=1 failed"
    )


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "at https://a.test/?q=1&token=abc: HTTP 404",
            "at https://a.test/?q=1&token=***: HTTP 404",
        ),
        ("redis://:p/w@h:1/0 is down", "redis://***@h:1/0 is down"),
        ("https://t0ken@a.test/@ann", "https://***@a.test/@ann"),
        ("postgresql://ann:my p@ss word@h/db: no", "postgresql://***@h/db: no"),
        ("postgresql://ann:123 abc@h/db", "postgresql://***@h/db"),
        ("http://ann@mail.test:my secret@h:80", "http://***@h:80"),
        ("postgres://h/db?password=my secret&table=t", "postgres://h/db?password=***&table=t"),
        ("postgres://h/db?password=my secret", "postgres://h/db?password=***"),
        ("host=h password=my secret dbname=d", "host=h password=*** dbname=d"),
        ("of host=h password = 'a\\' b=c': end it", "of host=h password = ***: end it"),
        ("password=a&b\\ c user=ann", "password=*** user=ann"),
        ("'ann:hunter2@a.test/x' is not a URL", "'***@a.test/x' is not a URL"),
        ("--queue=ann:p@ss@localhost:6379", "--queue=***@localhost:6379"),
        (":hunter2@localhost:6379", "***@localhost:6379"),
        ("failed to resolve host 'ss@h': no", "failed to resolve host '***@h': no"),
        ("ann:it's@[::1]", "***@[::1]"),
    ],
)
def test_what_is_hidden(text, shown):
    assert redact(text) == redact(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "https://a.test/?keyword=a&monkey=b&sort_key=c&author=d&design=e&tokens=f&key=",
        "https://a.test/?page_token=a&pageToken=b&next_token=c&continuation-token=d&$skiptoken=e",
        "https://a.test/@ann and https://a.test:8443/@ann?to=ann@a.test",
        "cannot read robots.txt of https://a.test: ask ann@a.test",
        "localhost:8000/@ann, http://[::1]:80/@ann",
        "redis://h:6379 is down. Write to ann@a.test or mailto:ann@a.test",
        '{"email":"ann@a.test"} svg:a[@href] a::attr(href)',
        "    password = os.environ['X']\n    items.sort(key=len)",
    ],
)
def test_what_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "piece",
    ["://a:", "://a:1", "a:", "=a:", "(a", "@", " a:b", "?key", "&key=.", "password='", "a", " "],
)
def test_long_text_does_not_hang(piece):
    """A pattern that took quadratic time would need hours for this."""
    for text in (piece * 200_000, f"@ host=h postgres://{piece * 200_000} = @"):
        assert redact(text)


@pytest.mark.parametrize(
    ("word", "is_secret"),
    [
        ("postgresql://ann@db.test/shop", False),
        ("--output=postgres://ann@db.test:5432/shop?table=x", False),
        ("postgresql://ann:pw@db.test/shop", True),
        ("postgresql://ann@corp:pw@db.test/shop", True),
        ("postgresql://ann@db.test/shop?password=pw", True),
        ("https://token@shop.test/", True),
    ],
)
def test_which_words_of_a_command_are_secret(word, is_secret):
    assert holds_secret(word) is is_secret
