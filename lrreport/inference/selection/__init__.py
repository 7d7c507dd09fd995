"""Term tables, searches and sets of candidate models."""
