"""Small parts that every other package shares."""
