"""What decides whether and how a request is fetched, and what its response means."""
