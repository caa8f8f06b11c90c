"""What the tests share: generated traffic, and a plain model of the provider that bills it."""
