"""Options for validation."""

from typing import Literal

from pydantic import Field

from phytomass.core.settings import Settings

Strategy = Literal["auto", "knndm", "random", "spatial", "leave-one-out", "holdout"]
Further = Literal["random", "spatial", "leave-one-out", "holdout", "regions", "periods"]


class ValidationSettings(Settings):
    """How plots are held out to measure the error of the map."""

    strategy: Strategy = "auto"
    """The folds behind the headline. `auto` is `knndm`, or `random` without coordinates."""
    folds: int | None = Field(None, ge=2, le=100)
    """The number of folds: by default 10, or 5 for `spatial`."""
    fold_column: str | None = None
    """A column of the plots that holds their own folds, in place of a strategy."""
    test_share: float = Field(0.2, ge=0.05, le=0.5)
    """The share of plots that a holdout tests on."""
    level: float = Field(0.9, ge=0.5, le=0.99)
    """The probability that each interval, of a pixel or of a total, holds the truth."""
    also: tuple[Further, ...] = ()
    """Further protocols, reported as further rows of `metrics.csv`."""
    most_folds: int = Field(20, ge=2)
    """Under `also`, leave-one-out of more plots or groups than this runs as this many folds."""
    paired_tests: bool = False
    """Test the delivered model's errors against each other model's, in `comparisons.csv`."""
