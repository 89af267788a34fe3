"""Pages and files that show results. `html` and its templates need no extra."""
