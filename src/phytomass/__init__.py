"""Maps of biomass and timber volume, with honest accuracy and area totals."""

__version__ = "0.1.0"
