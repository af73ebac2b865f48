"""Imagery as it is delivered, read in physical units on any grid."""
