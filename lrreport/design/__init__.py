"""Terms to matrices: coding, bases, ranks and restrictions."""
