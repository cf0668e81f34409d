"""The numbers behind a report: metrics with intervals, paired differences and diagnostics."""
