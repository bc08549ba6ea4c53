import job

from skitter import Site


def parse(page):
    yield job.rendered(page)
    yield from page.follow("a.page", parse)


site = Site(job.START, parse, render=True, rate=0, per_host=job.AT_ONCE, output=job.OUTPUT)
