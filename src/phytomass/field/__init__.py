"""Field data: from tables, vector files and tree lists to plots."""
