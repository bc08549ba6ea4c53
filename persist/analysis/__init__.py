"""What is worked out from stored items: their health, alarms and differences."""
