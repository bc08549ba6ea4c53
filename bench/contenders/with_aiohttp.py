"""A bare loop: no robots.txt, retries, limits or crash safety."""

import asyncio
import json

import aiohttp
import job
import parsel
import uvloop


async def work(session, queue, seen, output):
    while True:
        url = await queue.get()
        async with session.get(url) as response:
            text = await response.text()
        selector = parsel.Selector(text, type="html")
        item, links = job.read(url, lambda: selector, lambda: text)  # noqa: B023
        if item:
            output.write(json.dumps(item) + "\n")
        for link in links:
            if link not in seen:
                seen.add(link)
                queue.put_nowait(link)
        queue.task_done()


async def main():
    queue, seen = asyncio.Queue(), {job.START}
    queue.put_nowait(job.START)
    with open(job.OUTPUT, "w") as output:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            workers = [
                asyncio.create_task(work(session, queue, seen, output)) for _ in range(job.AT_ONCE)
            ]
            await queue.join()
            for worker in workers:
                worker.cancel()


uvloop.run(main())
