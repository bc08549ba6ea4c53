"""The Kafka back end, for task queues only."""
