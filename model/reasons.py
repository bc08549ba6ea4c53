"""The reasons for a failure or a skip that later steps act on. They are stored, so they stay."""

GONE = ("HTTP 404", "HTTP 410")  # the page no longer exists; any other failure only hides it
REFUSED = ("HTTP 401", "HTTP 403", "HTTP 451")
CHALLENGE = "a challenge page, such as a captcha, in place of the page"
LOGGED_OUT = "sent to the login page: the session has ended, or never began"

FORBIDDEN = "forbidden by robots.txt"
NO_ROBOTS = "cannot read robots.txt"
SAME_PAGE = "leads to a page that is already stored"

# The user's own limits.
OUT_OF_SCOPE = "out of scope"
EXCLUDED = "left out by --include or --exclude"
TOO_DEEP = "deeper than --depth"
PAGE_LIMIT = "beyond --max-pages"
STOPPED = "the crawl was stopped"  # by the site's own code, whose reason follows a colon
FILTERS = (OUT_OF_SCOPE, EXCLUDED, TOO_DEEP)
