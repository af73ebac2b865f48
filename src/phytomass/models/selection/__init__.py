"""Choosing the features that the learners see."""
