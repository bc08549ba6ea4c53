"""From a URL to a reply: transports, decoding, cookies, robots.txt and limits."""
