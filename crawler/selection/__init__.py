"""The selection policy: which pages a bare URL gives. docs/sites.md has the rules in words."""
