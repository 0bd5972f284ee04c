"""Passes over a matrix of any size and storage."""
