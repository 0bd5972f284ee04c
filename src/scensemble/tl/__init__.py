"""Tools: clustering, and the work that follows it."""
