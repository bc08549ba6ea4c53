"""Opens a task queue on Kafka."""

from persist.stores.store import Driver, TaskStore


class KafkaDriver(Driver):
    """Keeps each task queue in a topic of its name."""

    def open_queue(self, name: str, dedupe_for: float, node: str = "") -> TaskStore:
        from persist.stores.kafka.job_queue import KafkaQueue

        return KafkaQueue(self.setting, name)

    def has_queue(self, name: str) -> bool:
        return True  # the broker makes a topic when it is first used
