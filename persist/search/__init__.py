"""Searches, filters and sorts a run's items, in an index that tantivy keeps beside its store."""
