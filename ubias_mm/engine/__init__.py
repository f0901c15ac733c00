"""Runners and hooks: fitting a key, and verifying during training."""
