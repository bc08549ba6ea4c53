"""A site of invented people, served on loopback, for trying Skitter with no network."""
