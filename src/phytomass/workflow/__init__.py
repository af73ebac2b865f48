"""The commands: from a study to a folder of results."""
