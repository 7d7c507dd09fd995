"""Results to figures, Quarto source and documents. Nothing here computes a statistic."""
