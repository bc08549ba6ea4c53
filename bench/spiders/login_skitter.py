import os

from skitter import Request, Site


def log_in(page):
    yield page.form("#loginform", check, log="admin", pwd=os.environ["PASSWORD"])


def check(page):
    assert not page.css("#login_error"), "the password was refused"


def parse(page):
    yield from page.each("main article", title="h2", url="h2 a::attr(href)")
    yield from page.follow("a.next", parse)


site = Site("{base}", parse, login=Request("{base}wp-login.php?redirect_to=/", log_in))
