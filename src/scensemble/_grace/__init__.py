"""The stages that are particular to GRACE."""
