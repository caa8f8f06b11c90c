"""Keeping it fixed: the SDK recorder, the proxy, the pytest plugin and the CI gate."""
