"""The back end that several machines share."""
