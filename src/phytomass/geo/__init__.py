"""Grids, coordinate systems, regions and resampling."""
