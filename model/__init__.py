"""Plain data and small helpers. Everything imports from here; this imports none of the rest."""
