"""The replay: what a provider's cache would bill for a run of requests."""
