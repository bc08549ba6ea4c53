"""The crawl's side of rendering: which pages go to the browser, and the rules for its requests."""
