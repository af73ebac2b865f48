"""Turn tables, vector files and tree lists into plots."""
