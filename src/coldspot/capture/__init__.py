"""Live traffic becomes an exchange log: `run`, the recorder and the proxy."""
