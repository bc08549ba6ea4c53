"""Which partitions of a Kafka topic a node may work on.

A consumer group says whose each partition should be. It may rebalance at any moment, and it
cannot wait for a long task without stalling all its members. So a partition also has a lease: its
holder's name and a serial number, in every commit. The node that the group has chosen begins when
the last holder has given the lease up, or has stopped renewing it.
"""

import itertools

from confluent_kafka import Consumer

from persist.stores.kafka.topic import Position, Topic, report_error


class Group:
    """This node's membership of the consumer group. Only `lease` is safe for other threads."""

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
                report_error(error, self._errors)
        partitions = [] if self._has_left else self._member.assignment()
        before, self.assigned = self.assigned, {each.partition for each in partitions}
        if self.assigned != before:
            self._member.pause(partitions)
        return self.assigned != before

    def leave(self) -> None:
        """Leave the group, so that it assigns this node's partitions to the others."""
        if not self._has_left:
            self._has_left = True
            self._member.unsubscribe()

    def lease(self) -> str:
        """Return a new value for a lease. The serial number shows that its holder is alive."""
        return f"{self._node} {next(self._serial)}"

    def holds(self, at: Position) -> bool:
        """Say whether the partition's last commit carries this node's lease."""
        return at.lease.rpartition(" ")[0] == self._node

    def is_free(self, at: Position, now: float) -> bool:
        """Say whether the partition's lease was given up, or has not changed for its whole length.

        Only this node's clock is used, so the nodes' clocks need not agree.
        """
        lease, since = self._watched.get(at.partition, ("", now))
        if lease != at.lease:
            since = now
            self._watched[at.partition] = at.lease, since
        return not at.lease or now - since > self._lease_seconds

    def restart_timers(self) -> None:
        """Time every lease afresh. Call it after an outage, in which no node could renew one."""
        self._watched.clear()

    def close(self) -> None:
        self._member.close()
