"""What a parser function is given: `Page`, with its selectors and forms."""
