"""Searching for a learner's settings."""
