"""Finds selectors from example values, for `learn` and `repair`. No crawl imports it."""
