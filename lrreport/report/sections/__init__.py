"""The tables, figures and sentences of each section, for its template to place."""
