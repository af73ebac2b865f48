"""A reader for each kind of product, from its files to scenes in physical units."""
