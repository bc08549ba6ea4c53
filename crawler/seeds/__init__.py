"""Reads the start URLs of --seeds from text, CSV, JSON and Excel files."""
