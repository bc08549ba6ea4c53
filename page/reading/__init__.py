"""Reads values out of the tree that a browser builds: fields, tables and embedded data."""
