"""The default back end, in an SQLite file or in memory."""
