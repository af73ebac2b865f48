"""Score the final model on plots that could not train it, but that lie on ground that it maps.

A plot with a gap in one source cannot train a model that selects among all sources. If selection
then drops that source, the gap is mapped. Its plots were never seen, so they are test plots.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from phytomass.core.arrays import Array
from phytomass.core.columns import GROUP
from phytomass.models.candidates import Candidate
from phytomass.validation.cross_validation import CrossValidator, HeldOutPredictions

MAX_FOLDS = 5  # the intervals of each fold are calibrated on the others


@dataclass(frozen=True, eq=False)
class ExtraTestPlots:
    validator: CrossValidator  # the last rows of its design matrix are the test plots
    fitted: Sequence[Candidate]  # on the other rows
    rows: Array

    def added_to(self, held_out: HeldOutPredictions) -> HeldOutPredictions:
        """Append the test plots as further folds. A holdout takes the share that it tests."""
        scheme, validator = held_out.scheme, self.validator
        share = len(scheme.tested) / (len(validator.y) - len(self.rows))
        rows = np.random.default_rng(0).permutation(self.rows)[: round(share * len(self.rows))]
        folds = pd.factorize(validator.X[GROUP].to_numpy()[rows])[0] % MAX_FOLDS
        splits = [(validator.final_rows, np.sort(rows[folds == fold])) for fold in np.unique(folds)]
        models = dict(enumerate(candidate.estimator for candidate in self.fitted))
        results = [validator.predict_split(models, split) for split in splits]
        return HeldOutPredictions(scheme.extended(splits), (*held_out.results, *results))
