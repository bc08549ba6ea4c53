"""The names of the metadata that several parts of a crawl share. They are stored, so they stay."""

LIMITS_CHANGED = "limits changed"  # a resume has brought other filters or another depth
LOGGED_IN = "logged in"  # the login has run, and its cookies are stored
LOCAL_STORAGE = "local storage"  # what a rendered login has left there
STOP = "stop"  # the site's code has raised Stop: why, and at which job
MAX_ITEMS = "max items"  # a store keeps no more items than this
SECONDS_SPENT = "seconds spent"  # by all the run's processes in turn, if it has a time limit
REVISION = "revision"  # it changes whenever items that were already stored do
ENDING = "ending"  # where a finished run's items went, and the summary's remarks
RETRIED = "retried"  # it changes whenever the failed pages are queued again
