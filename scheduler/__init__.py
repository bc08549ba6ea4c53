"""Decides which job runs when, and keeps the jobs that are waiting."""
