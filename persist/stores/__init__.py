"""The back ends that keep a job queue and what its jobs produced."""
