"""What a request may carry and where it may go: cookies, credentials, proxies and addresses."""
