"""The crawl as work for the engine: what to fetch, what a reply means, when it is over."""
