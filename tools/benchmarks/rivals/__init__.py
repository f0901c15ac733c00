"""Other ways to mark a dataset, each written from its paper."""
