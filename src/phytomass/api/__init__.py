"""The steps of a study as functions on pandas, geopandas and xarray objects."""
