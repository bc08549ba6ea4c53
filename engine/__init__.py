"""Runs jobs: one at a time (simple.py), or on many workers (concurrent.py and worker.py)."""
