"""Fit the trees on the driver, and check them on users that they did not learn from."""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from types import ModuleType
from typing import Any

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.common.errors import CofollowError
from cofollow.common.record import Learning
from cofollow.kernels.trees import LEAVES, Trees
from cofollow.models.learning.candidates import PLAIN_RANK
from cofollow.models.learning.examples import Examples

FEWEST_USERS = 300
LEAF_ROWS = 200
_TREES = 120
_CHECKED_SHARE = 5  # one user in so many
_SETTINGS = {
    "objective": "lambdarank",
    "num_leaves": LEAVES,
    "learning_rate": 0.07,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
LONGEST_LEARNED_LIST = 200  # the driver holds so many candidates for each sampled user


def library() -> ModuleType:
    try:
        import lightgbm
    except ImportError:
        message = "--learn needs LightGBM. Install it with: pip install 'cofollow[learn]'"
        raise CofollowError(message, "usage") from None
    except OSError as error:
        message = f"LightGBM cannot start: {error}. Install OpenMP: libgomp1, or libomp on macOS."
        raise CofollowError(message, "usage") from None
    return lightgbm


def fit_trees(
    examples: Examples | None, names: list[str], top: int, seed: int
) -> tuple[Trees | None, Learning]:
    """No trees, if the plain list is as good."""
    draws, user = np.unique(examples.draws if examples else NOTHING, return_inverse=True)
    users = len(draws)
    if examples is None or users < FEWEST_USERS:
        return None, Learning(used=False, users=users)
    is_checked = user % _CHECKED_SHARE == 0
    taught, checked = (examples.take(np.flatnonzero(is_checked == way)) for way in (False, True))
    lightgbm = library()
    data = lightgbm.Dataset(taught.features, taught.is_hit, group=taught.lengths)
    settings = _SETTINGS | {"min_data_in_leaf": LEAF_ROWS, "seed": seed % 2**31}
    booster = lightgbm.train(settings, data, _TREES)
    trees = trees_of(booster)
    learned = _ndcg(checked, trees.scores(checked.features), top)
    plain = _ndcg(checked, -checked.features[:, PLAIN_RANK], top)
    gains: Counter[str] = Counter()
    for name, gain in zip(names, booster.feature_importance("gain").tolist(), strict=True):
        gains[name] += gain
    record = Learning(
        used=beats(learned - plain),
        users=users,
        checked_users=len(plain),
        plain_ndcg=float(plain.mean()),
        learned_ndcg=float(learned.mean()),
        signals={name: gain / gains.total() for name, gain in gains.most_common() if gain},
    )
    return trees if record["used"] else None, record


def beats(gains: Array) -> bool:
    """Whether the 95% interval of the users' mean gain lies above 0."""
    return bool(gains.mean() > 1.96 * gains.std() / np.sqrt(len(gains)))


def trees_of(booster: Any) -> Trees:
    described = booster.dump_model()["tree_info"]
    trees = Trees.empty(len(described))

    def copy(node: dict[str, Any], tree: int, first_leaf: int, splits: Iterator[int]) -> int:
        """Returns the leaf that comes after the node's own."""
        if "leaf_value" in node:
            trees.values[tree, first_leaf] = node["leaf_value"]
            return first_leaf + 1
        split, middle = next(splits), copy(node["left_child"], tree, first_leaf, splits)
        threshold = np.float32(node["threshold"])
        if float(threshold) > node["threshold"]:
            threshold = np.nextafter(threshold, np.float32(-np.inf))
        trees.features[tree, split] = node["split_feature"]
        trees.thresholds[tree, split] = threshold
        trees.leaves_left[tree, split] ^= 2**middle - 2**first_leaf
        return copy(node["right_child"], tree, middle, splits)

    for tree, one in enumerate(described):
        copy(one["tree_structure"], tree, 0, count())
    return trees


def _ndcg(examples: Examples, scores: Array, top: int) -> Array:
    """By user, as the mean over its held-out steps."""
    user = np.repeat(np.arange(len(examples.lengths)), examples.lengths)
    place = np.arange(len(user)) - np.searchsorted(user, user)
    is_hit = examples.is_hit[np.lexsort((-scores, user))] & (place < top)
    gains = 1 / np.log2(np.arange(2, top + 2))
    found = np.bincount(user[is_hit], gains[place[is_hit]], len(examples.lengths))
    by_step = found / np.cumsum(gains)[np.minimum(examples.wanted, top) - 1]
    owner = np.unique(examples.draws, return_inverse=True)[1]
    return np.bincount(owner, by_step) / np.bincount(owner)
