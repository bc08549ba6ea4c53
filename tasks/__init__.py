"""Plain functions as a task queue, on the crawler's scheduler, workers and back ends."""
