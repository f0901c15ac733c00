"""The report and the pictures."""
