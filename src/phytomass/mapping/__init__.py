"""The saved model, and the maps and totals made with it."""
