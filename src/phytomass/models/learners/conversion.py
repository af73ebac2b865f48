"""Convert the trees of XGBoost, LightGBM and CatBoost to `Nodes`."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from phytomass.models.trees.predict_traverse import LEAF, Nodes

_LIGHTGBM_ZERO = float(np.float32(1e-35))  # LightGBM reads values no larger than this as zero

NodeDescription = tuple[int, float, float, Sequence[Any]]  # feature, value, cover, children


def _breadth_first(root: Any, describe: Callable[[Any], NodeDescription]) -> Nodes:
    """List the nodes of a tree in breadth-first order."""
    queue, rows = [root], []
    for node in queue:
        *row, children = describe(node)
        rows.append(row)
        queue.extend(children)
    return Nodes.tree(*zip(*rows, strict=True))


def xgboost_nodes(model: Any) -> Nodes:
    trees = json.loads(model.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    return Nodes.join([_xgboost_tree(tree) for tree in trees])


def _xgboost_tree(tree: dict[str, Any]) -> Nodes:
    values = np.array(tree["split_conditions"], np.float32)
    thresholds = np.nextafter(
        values, np.float32(-np.inf)
    )  # XGBoost goes left only below its threshold

    def describe(node: int) -> NodeDescription:
        children = tree["left_children"][node], tree["right_children"][node]
        if children[0] < 0:
            return LEAF, values[node], tree["sum_hessian"][node], ()
        return tree["split_indices"][node], thresholds[node], tree["sum_hessian"][node], children

    return _breadth_first(0, describe)


def lightgbm_nodes(model: Any) -> Nodes:
    def describe(node: dict[str, Any]) -> NodeDescription:
        if "leaf_value" in node:
            return LEAF, node["leaf_value"], node.get("leaf_count", 1), ()
        children = node["left_child"], node["right_child"]
        threshold = node["threshold"]
        if threshold == -_LIGHTGBM_ZERO:
            threshold = np.nextafter(-_LIGHTGBM_ZERO, -np.inf)
        return node["split_feature"], threshold, node["internal_count"], children

    trees = model.dump_model()["tree_info"]
    return Nodes.join([_breadth_first(tree["tree_structure"], describe) for tree in trees])


def catboost_nodes(model: Any) -> Nodes:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        trees = json.loads(path.read_bytes())["oblivious_trees"]
    return Nodes.join([_symmetric_tree(tree) for tree in trees])


def _symmetric_tree(tree: dict[str, Any]) -> Nodes:
    """Convert a CatBoost tree, which has one split for each level and lists the root's last.

    A branch without training rows predicts 0.
    """
    splits = (tree["splits"] or [])[::-1]
    widths = 2 ** np.arange(len(splits) + 1)
    feature = np.repeat([*(split["float_feature_index"] for split in splits), LEAF], widths)
    value = np.repeat(np.array([*(split["border"] for split in splits), 0], np.float32), widths)
    value = np.append(value[: -widths[-1]], np.array(tree["leaf_values"], np.float64))
    weights = np.array(tree["leaf_weights"])
    cover = np.concatenate([weights.reshape(width, -1).sum(axis=1) for width in widths])
    feature[cover == 0], value[cover == 0] = LEAF, 0.0
    kept = np.append(True, np.repeat(cover[: -widths[-1]] > 0, 2))
    return Nodes.tree(feature[kept], value[kept], cover[kept])
