"""The names of the metadata that several parts of a crawl share. They are stored, so they stay."""

LIMITS_CHANGED = "limits changed"  # a resume has brought other filters or another depth
LOGGED_IN = "logged in"  # the login has run, and its cookies are stored
STOP = "stop"  # the site's code has raised Stop: why, and at which job
