"""Which partitions of a Kafka topic a node may work on.

A consumer group says whose each partition should be. It changes its mind at any moment, and it
cannot wait for a long task without stalling all its members. So a partition also has a lease: its
holder's name and a serial number, in every commit. The node that the group has chosen begins when
the last holder has given the lease up, or has stopped renewing it.
"""

import itertools

from confluent_kafka import Consumer

from persist.stores.kafka.topic import Position, Topic, report


class Group:
    """One thread owns it, but any may ask for a `lease`."""

    def __init__(self, topic: Topic, node: str) -> None:
        self.assigned: set[int] = set()
        self._lease_seconds = topic.lease_seconds
        self._node = node
        self._serial = itertools.count()
        self._watched: dict[int, tuple[str, float]] = {}  # each lease, and when it was first seen
        self._errors: set[int] = set()
        self._has_left = False
        members = {
            "group.id": f"{topic.config['group.id']}:members",
            "auto.offset.reset": "latest",  # it only takes part: another client does the reading
        }
        sticky = {"partition.assignment.strategy": "cooperative-sticky"}
        self._member = Consumer(sticky | topic.config | members)
        self._member.subscribe([topic.name])

    def poll(self) -> bool:
        """Keep up the membership, and say whether `assigned` has changed."""
        for message in self._member.consume(1000, 0):
            if error := message.error():
                report(error, self._errors)
        partitions = [] if self._has_left else self._member.assignment()
        before, self.assigned = self.assigned, {each.partition for each in partitions}
        if self.assigned != before:
            self._member.pause(partitions)
        return self.assigned != before

    def leave(self) -> None:
        if not self._has_left:
            self._has_left = True
            self._member.unsubscribe()

    def lease(self) -> str:
        return f"{self._node} {next(self._serial)}"

    def holds(self, at: Position) -> bool:
        return at.lease.rpartition(" ")[0] == self._node

    def watch(self, at: Position, now: float) -> bool:
        """Note the partition's lease, and say whether it is free.

        Only this node's clock is used, so the nodes' clocks need not agree.
        """
        lease, since = self._watched.get(at.partition, ("", now))
        if lease != at.lease:
            self._watched[at.partition] = at.lease, (since := now)
        return not at.lease or now - since > self._lease_seconds

    def forgive(self) -> None:
        """The brokers were away, so nobody could renew a lease."""
        self._watched.clear()

    def close(self) -> None:
        self._member.close()
