"""Skitter's public names. User code imports only from here."""

from crawler.api import crawl, crawl_async
from crawler.report import Failure, Report
from model.control import Blocked, Retry, Skip, Stop
from model.errors import SkitterError
from model.http import Headers, HttpRequest, HttpResponse
from model.request import ParseResult, Render, Request
from model.site import Site
from page.page import Page
from page.reading.dates import parse_date
from page.reading.prices import parse_price
from tasks.queue import TaskQueue
from tasks.task import Task, task

__all__ = [
    "Blocked",
    "Failure",
    "Headers",
    "HttpRequest",
    "HttpResponse",
    "Page",
    "ParseResult",
    "Render",
    "Report",
    "Request",
    "Retry",
    "Site",
    "Skip",
    "SkitterError",
    "Stop",
    "Task",
    "TaskQueue",
    "crawl",
    "crawl_async",
    "parse_date",
    "parse_price",
    "task",
]
