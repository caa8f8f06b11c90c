"""Usage exports: a row for each call, or for each stretch of time."""
