"""Decides which worker gets a request (simple.py, queued.py), and when (frontier.py)."""
