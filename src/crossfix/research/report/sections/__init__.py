"""A file for each section of the report: its statistics, then a `show_` function for each."""
