"""`learn` and `repair`: they fetch a few pages, and write or change a site's file."""
