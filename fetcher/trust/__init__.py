"""Which certificates are trusted, beyond the bundle that a crawl starts with."""
