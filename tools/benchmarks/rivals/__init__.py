"""Other ways to mark a dataset, in our own versions."""
