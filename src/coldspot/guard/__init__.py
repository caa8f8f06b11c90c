"""The CI gate and the pytest fixture."""
