"""What runs beside the workers: the watchdog, the heartbeat, signals and trace events."""
