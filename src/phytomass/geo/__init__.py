"""Grids, coordinate systems, ground scale, regions and resampling."""
