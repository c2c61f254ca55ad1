"""Tune spaces, and which run comes next. `cluster` carries the runs out."""
