"""Plumbing that is not particular to a crawler. It imports only from model/."""
