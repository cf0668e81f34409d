"""A learned representation: a penalized curve for each column that needs one, and a few pairs."""
