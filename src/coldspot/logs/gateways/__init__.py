"""The logs of gateways and clouds."""
