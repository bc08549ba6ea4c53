"""The crawl itself: what to fetch, what a response means, and when the crawl is over."""
