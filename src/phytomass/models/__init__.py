"""Learners, selection, tuning, blending and kriging."""
