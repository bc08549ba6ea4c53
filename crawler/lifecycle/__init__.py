"""What happens before and after the engine runs: logging in, seeding, resuming and finishing."""
