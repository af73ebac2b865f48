"""From plots and sources to a cross-validated model that is ready to save."""
