"""The only code, beside the public functions, that knows AnnData."""
