"""The table of back ends."""

import math
import os
from pathlib import Path

import pytest

from model.errors import UsageError
from model.job import Job
from persist.folder import CrawlFolder
from persist.stores.anchor import anchoring_queues
from persist.stores.registry import backend_of, driver_for


@pytest.mark.parametrize(
    ("setting", "distributed", "durable", "crawls"),
    [
        ("sqlite", False, True, True),
        ("sqlite:///data", False, True, False),
        ("memory", False, False, True),
        ("redis://host", True, True, True),
        ("rediss://host", True, True, True),
        ("kafka://host", True, True, False),
    ],
)
def test_a_setting_finds_its_row(setting, distributed, durable, crawls):
    row = backend_of(setting)
    assert (row.is_distributed, row.is_durable, row.keeps_crawls) == (distributed, durable, crawls)


@pytest.mark.parametrize("setting", ["", "sqlite3", "memory2", "amqp://me:secret@host", None])
def test_an_unknown_setting_is_refused_without_showing_its_password(setting):
    with pytest.raises(UsageError, match="the backend must be sqlite, sqlite:///folder") as error:
        backend_of(setting)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("setting", ["kafka://host", "sqlite:///data"])
def test_a_crawl_is_refused_by_a_back_end_that_keeps_only_tasks(setting):
    with pytest.raises(UsageError, match="the queue must be sqlite, memory or redis://"):
        CrawlFolder("shop", setting)


def test_a_back_end_lists_what_it_holds(queue):
    driver = driver_for(queue)
    store = driver.open_queue("prices", math.inf)
    store.add([Job("prices", "[[],{}]")])
    store.close()
    folder = CrawlFolder("shop", queue)
    history = folder.open(0)
    history.set_metadata("history", "{}")
    history.close()
    assert list(driver.queues()) == ["prices"]
    assert list(driver.crawls()) == (["shop"] if folder.backend.is_distributed else [])
    assert (driver.has_queue("prices"), driver.has_queue("price")) == (True, False)


def test_queues_stay_where_they_were_only_while_they_are_anchored():
    driver_for("sqlite").open_queue("prices", math.inf).close()
    Path("away").mkdir()
    with anchoring_queues():
        os.chdir("away")
        assert driver_for("sqlite").has_queue("prices")
    assert not driver_for("sqlite").has_queue("prices")
