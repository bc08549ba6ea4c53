"""Plain data. Everything imports from here, and this package imports none of the others."""
