"""Reading and writing files: tables, vectors, GeoTIFFs and the results folder."""
