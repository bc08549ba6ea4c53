"""A page as its reader sees it: the visible text, the main content, and both as Markdown."""
