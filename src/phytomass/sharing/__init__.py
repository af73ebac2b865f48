"""Derive results that may be shared from those of a study whose plot positions are confidential."""
