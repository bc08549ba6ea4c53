"""Runs jobs: one at a time, or on threads, coroutines, greenlets or processes."""
