"""The stages from cells to a result, on arrays."""
