"""Whether two versions of coldspot give the same answers."""
