"""Read files, hold them to the plan, and account for every row."""
