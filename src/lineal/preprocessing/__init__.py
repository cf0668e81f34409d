"""Feature encoding: from typed columns to a design matrix.

An `Encoder` holds column encoders, which parse cells, and a list of terms, which make the features.
They are fitted from accumulators, which merge across partitions.
"""
