"""Skitter's public names. User code imports only from here."""

from crawler.api import crawl, crawl_async
from crawler.report import Failure, Report
from model.errors import SkitterError
from model.request import ParseResult, Request
from model.site import Site
from page.page import Page
from tasks.queue import TaskQueue
from tasks.task import Task, task

__all__ = [
    "Failure",
    "Page",
    "ParseResult",
    "Report",
    "Request",
    "Site",
    "SkitterError",
    "Task",
    "TaskQueue",
    "crawl",
    "crawl_async",
    "task",
]
