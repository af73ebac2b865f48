"""Growing, storing, predicting and explaining regression trees."""
