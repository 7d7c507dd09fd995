"""One comparison repeated over many features, such as genes."""
