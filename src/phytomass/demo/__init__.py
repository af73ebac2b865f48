"""A simulated landscape whose true biomass is known."""
