"""The reasons for a failure or a skip that later steps act on. They are stored, so they stay."""

GONE = ("HTTP 404", "HTTP 410")  # the page no longer exists; any other failure only hides it
REFUSED = ("HTTP 401", "HTTP 403", "HTTP 451")
CHALLENGE = "a challenge page, such as a captcha, in place of the page"
LOGGED_OUT = "sent to the login page: the session has ended, or never began"

FORBIDDEN = "forbidden by robots.txt"
NO_ROBOTS = "cannot read robots.txt"
SAME_PAGE = "leads to a page that is already stored"

# What a bare URL's crawl leaves out by itself. A URL or a family follows the last three.
NOINDEX = "the page says noindex"
NOFOLLOW = "a nofollow link"
ONLY_REARRANGES = "it only sorts or filters what other pages show"
NOT_CANONICAL = "a copy of its canonical page"
SAME_CONTENT = "the same content as"
NOTHING_NEW = "its family of URLs brings nothing new"

# What a crawl with credentials does not follow.
LOGS_OUT = "a link that logs out"
DELETES = "a link that deletes something"
HAS_NONCE = "a link with an action nonce"
UNSAFE = (LOGS_OUT, DELETES, HAS_NONCE)

# The user's own limits.
OUT_OF_SCOPE = "out of scope"
EXCLUDED = "left out by --include or --exclude"
TOO_DEEP = "deeper than --depth"
PAGE_LIMIT = "beyond --max-pages"
ITEM_LIMIT = "beyond --max-items"
TIME_LIMIT = "beyond --max-time"
STOP_LIMITS = (PAGE_LIMIT, ITEM_LIMIT, TIME_LIMIT)
STOPPED = "the crawl was stopped"  # by the site's own code, whose reason follows a colon
OUTSIDE_FOLDER = "outside the start URL's folder"
FILTERS = (OUT_OF_SCOPE, EXCLUDED, TOO_DEEP, OUTSIDE_FOLDER)
# A link whose reason starts like one of these may yet be let in by another page or command.
PROVISIONAL = (*FILTERS, *UNSAFE, NOFOLLOW, NOTHING_NEW)
