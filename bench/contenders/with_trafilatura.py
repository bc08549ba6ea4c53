"""Answers each line of JSON, a page, with trafilatura's text of it and the CPU time that took."""

import json
import sys
import time

import trafilatura

for line in sys.stdin:
    html, as_markdown = json.loads(line)
    started = time.process_time()
    text = trafilatura.extract(html, output_format="markdown" if as_markdown else "txt")
    print(json.dumps([text or "", time.process_time() - started]), flush=True)
