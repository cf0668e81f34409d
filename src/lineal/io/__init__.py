"""File reading and writing."""
