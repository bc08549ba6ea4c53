"""From an HttpRequest to an HttpResponse: transports, decoding, cookies, robots.txt and limits."""
