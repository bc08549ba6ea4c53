"""Finds the secrets in one line of text, for `redact`. In doubt it hides too much.

The text may come from a page, so every pattern must take linear time.
"""

import re

_USERINFO = re.compile(
    r"""(?<=://) (?:
        # After "user:" comes a password, which may hold spaces, slashes and at signs. After
        # "host:" comes a port, but PostgreSQL's passwords may begin like one.
        [^\s/:\[]*+ : (?!\s|\d+(?:[/?#]|[:,.;'")]*\s))
        [^@]*+@ (?:[^@/'"]*+@)*+ (?:\S*@)?
      | (?:(?<=postgres://)|(?<=postgresql://)) [^/'"]*@
      | [^\s/]*@
    )""",
    re.VERBOSE,
)
# "user:password@host" with no scheme, at the start of a word.
_BARE_USERINFO = re.compile(
    r"""(?<![^\s'"(=]) (?!(?:mailto|sips?|xmpp|acct):)
    (?://)? [\w.%+@-]*+ : (?!//|:|\d+[/?#]) [^\s"]{1,256}@ (?=[\w.-]++(?![\]=])|\[[\w:]+\])""",
    re.VERBOSE | re.IGNORECASE,
)
# libpq ends a password at its first at sign, and then quotes the rest as the host's name.
_QUOTED_HOST = re.compile(r"""(?<=host ['"])[^'"]*@""")

_QUOTED = r"""'(?:\\.|[^'\\])*+'?|"(?:\\.|[^"\\])*+"?"""
_NOT_HIDDEN = r"""(?!\*\*\*(?![^\s&:,.;'")]))"""
_PASSWORD = re.compile(rf"(?i)(password=){_NOT_HIDDEN}(?:{_QUOTED}|[^\s&]+)")
# In the address of a database, a password runs on to the next setting, or to the ": " of a message.
_DATABASE = re.compile(
    r"""(?i)(postgres|postgresql|rediss?|kafka)://|(?<![^\s'"])(host|dbname|user) ?="""
)
_DATABASE_PASSWORD = re.compile(
    rf"""(?i)(password ?= ?+){_NOT_HIDDEN}(?:{_QUOTED}|.+?(?=[& ][a-z_.]{{2,40}} ?=|: |$))"""
)

_SECRET_PARAMETER = re.compile(
    r"""(?<=[?&;#]) (?=[\w.\[\]-]{1,64}=) (
        # These tokens only say where a list goes on.
        (?![\w.-]*(?:page|paging|pagination|next|prev|continu|cursor|resum|scroll|skip|sync))
        [\w.-]* token
      | [\w.-]* (?:secret|signature|credential|passwd|passphrase|jwt|hmac)
      | [\w.-]* (?:api|access|app|auth|client|consumer|developer|licen[cs]e|private|secret
                   |service|subscription|user) [_.-]? key (?:[_-]?id)?
      | key | sig | auth | authorization | bearer | pass | pwd | appid | session[_-]?id
    ) = [^\s&#'"<>]* [^\s&#'"<>:,.;)]""",
    re.VERBOSE | re.IGNORECASE,
)


def hide_userinfo(line: str) -> str:
    """Replace each "user:password@" with "***@"."""
    # Up to the last at sign, a search for one cannot fail, and so no text is searched twice.
    head, at, tail = line.rpartition("@")
    if not at:
        return line
    line = _USERINFO.sub("***@", head + at) + tail
    return _QUOTED_HOST.sub("***@", _BARE_USERINFO.sub("***@", line))


def hide_parameters(line: str) -> str:
    """Replace the value of each "password=", "token=" and the like with "***"."""
    if "=" not in line:
        return line
    password = _DATABASE_PASSWORD if _DATABASE.search(line) else _PASSWORD
    return _SECRET_PARAMETER.sub(r"\1=***", password.sub(r"\1***", line))
