"""A web page for watching crawls and task queues, and for searching what was collected."""
