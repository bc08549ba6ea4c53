"""What is worked out from stored items: their health, alarms, differences and search."""
