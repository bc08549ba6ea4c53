"""The HTTP libraries. A transport only moves bytes, and the fetcher does the rest."""
