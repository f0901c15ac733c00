"""Probes, suspects, and the way from their answers to a verdict."""
