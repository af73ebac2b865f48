"""Stochastic gradient boosting for squared error (Friedman 2002)."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import check_random_state

from phytomass.core.arrays import Array
from phytomass.models.learners.base import Count, Seed, Share, StagedLearner
from phytomass.models.learners.forest import MaxFeatures, count_candidates
from phytomass.models.predictor import feature_rows
from phytomass.models.trees.bagged_trees import tree_seeds
from phytomass.models.trees.bins import bin_features
from phytomass.models.trees.decision_trees import DecisionTrees
from phytomass.models.trees.growth import TreeBuilder, TreeParameters
from phytomass.models.trees.predict_traverse import Nodes, sum_leaves
from phytomass.models.trees.sampling import RowSampler


@dataclass(eq=False, repr=False)
class GradientBoosting(StagedLearner):
    """Each tree is fitted to the residuals of the earlier trees, on a random subsample of rows."""

    n_estimators: Count = 300
    learning_rate: Share = 0.03
    max_depth: Count = 3
    subsample: Share = 0.8
    max_features: MaxFeatures = None
    min_samples_leaf: Count = 3
    random_state: Seed = None

    def _learn(self, X: Array, y: Array) -> DecisionTrees:
        random, columns = check_random_state(self.random_state), feature_rows(X, X.shape[1])
        sampled = np.arange(len(y)) < max(2, self.subsample * len(y))
        min_leaf = int(min(self.min_samples_leaf, max(1, sampled.sum() // 8)))
        candidates = count_candidates(self.max_features, X.shape[1])
        builder = TreeBuilder(
            bin_features(X), TreeParameters(candidates, 2 * min_leaf, min_leaf, int(self.max_depth))
        )
        residuals, trees = y - y.mean(), []
        for _ in range(self.n_estimators):
            sampler = RowSampler.all_rows(random.permutation(sampled))
            trees.append(builder.grow(residuals, sampler, tree_seeds(random, 1)))
            residuals -= self.learning_rate * sum_leaves(trees[-1], columns)
        return DecisionTrees(*Nodes.join(trees), X.shape[1], float(self.learning_rate), y.mean())
