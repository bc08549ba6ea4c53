"""What happens to a fetched page: the user's parser runs, and its result becomes an outcome."""
