"""`Page`, and one module for each site, with one function for each type of page."""
