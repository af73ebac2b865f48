"""The saved model, and the maps and predictions that are made with it."""
