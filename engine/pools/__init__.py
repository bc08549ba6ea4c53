"""The kinds of worker: threads, coroutines and greenlets, and whole processes of them."""
