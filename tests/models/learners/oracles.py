"""Known truth, and trees in other libraries' forms so that those can check ours."""

import numpy as np
import pandas as pd

from phytomass.models.trees.decision_trees import DecisionTrees
from phytomass.models.trees.predict_traverse import LEAF, Nodes


def planted(rows, features, seed=0):
    """Simulated plots whose target follows the first three features, in falling order."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, features)).astype(np.float32)
    signal = 30 * X[:, 0] + 22 * np.tanh(2 * X[:, 1]) + 20 * (X[:, 2] > 0)
    return X, 100 + signal + 8 * random.normal(size=rows)


def from_scikit_learn(estimators, scale=1.0):
    trees = []
    for estimator in estimators:
        tree, order = estimator.tree_, [0]
        for node in order:
            if tree.children_left[node] >= 0:
                order += [tree.children_left[node], tree.children_right[node]]
        leaf = tree.children_left < 0
        feature = np.where(leaf, LEAF, tree.feature)
        value = np.where(leaf, tree.value.ravel(), tree.threshold)
        trees.append(Nodes.tree(feature[order], value[order], tree.weighted_n_node_samples[order]))
    return DecisionTrees(*Nodes.join(trees), estimators[0].n_features_in_, scale)


def as_shap_model(table):
    trees = []
    for index in range(table.n_trees):
        _, feature, value, cover = table.nodes.part(index, index + 1)
        splits = feature != LEAF
        left = np.where(splits, 2 * np.cumsum(splits) - 1, -1)
        trees.append(
            {
                "children_left": left,
                "children_right": np.where(splits, left + 1, -1),
                "children_default": left,
                "features": feature,
                "thresholds": np.where(splits, value, 0),
                "values": np.where(splits, 0, value * table.scale)[:, None],
                "node_sample_weight": cover.astype(float),
            }
        )
    return {"trees": trees, "base_offset": table.offset}


def cubist_predictions(learner, X):
    table = pd.DataFrame(X / learner.feature_units_, columns=learner.model_.feature_names_in_)
    return learner.model_.predict(table) * learner.unit_
