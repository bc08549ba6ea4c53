"""Where a crawl may go: its hosts, its start folders, private addresses and unsafe links."""
