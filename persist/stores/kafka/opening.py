"""Opens a task queue on Kafka, for the registry. confluent-kafka is imported only when used."""

from persist.stores.store import TaskStore


def open_kafka_queue(url: str, name: str, dedupe_for: float, node: str) -> TaskStore:
    """Open the queue's topic. Kafka keeps no keys, and each consumer names itself."""
    from persist.stores.kafka.job_queue import KafkaQueue

    return KafkaQueue(url, name)
