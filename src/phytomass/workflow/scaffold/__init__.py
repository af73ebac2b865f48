"""`phytomass init`: write a first study file from the user's files."""
