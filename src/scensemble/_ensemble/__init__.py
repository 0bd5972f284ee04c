"""From many partitions to one tree, one cut and a confidence."""
