"""Generated traffic, and a plain model of the provider that bills it, without coldspot."""
