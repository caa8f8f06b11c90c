"""Live traffic to an exchange log: the SDK recorder, the proxy and the pytest plugin."""
