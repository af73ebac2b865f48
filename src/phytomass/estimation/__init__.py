"""Estimate area totals from any map and its sample plots."""
