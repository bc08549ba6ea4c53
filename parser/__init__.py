"""One module for each site, with one function for each type of page. Add your own here."""
