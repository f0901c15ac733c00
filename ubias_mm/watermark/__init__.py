"""The key, the assignment, the permutation test and the embedding."""
