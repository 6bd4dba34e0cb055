"""A sum of regression trees as plain arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from elpgv_dist.arrays import Array, Floats, Indices, Values
from elpgv_dist.engine.jit import kernel
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.source import spans
from elpgv_dist.methods.missing_calls import CallDistribution, with_gaps
from elpgv_dist.methods.samples import piece_rows

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed


@dataclass(frozen=True, eq=False)
class Trees:
    """A genetic value is the sum of one leaf of each tree.

    Node i sends a sample to `children[i, 0]` if its centred genotype at `markers[features[i]]` is at most
    `thresholds[i]`, and else to `children[i, 1]`. A root or a child c below zero is the leaf `leaves[~c]`.
    With a missing call it goes both ways, `left_shares[i]` of it to the first child.
    """

    kind: ClassVar[str] = "trees"
    markers: Indices
    roots: Indices
    features: Indices
    thresholds: Values
    children: Indices
    leaves: Values
    left_shares: Values

    def score(self, genotypes: Packed, rows: Indices) -> Values:
        values = np.zeros(len(rows))
        for piece in spans(len(rows), piece_rows(len(self.markers))):
            z, nodes = with_gaps(genotypes, self.markers, rows[piece]), (self.features, self.thresholds, self.children)
            _add_leaves(z, self.roots, *nodes, self.left_shares, self.leaves, values[piece])
        return values

    def arrays(self) -> dict[str, Array]:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        # Trees of format versions 1 and 2 were grown on the mean, 0, in place of a missing call.
        arrays = {"left_shares": 1.0 * (np.asarray(arrays["thresholds"]) >= 0), **arrays}
        trees = cls(*(np.asarray(arrays[field.name]) for field in fields(cls)))
        if not trees._sound():
            raise InputError("the stored trees are damaged; copy the model again, or fit again")
        return trees

    def _sound(self) -> bool:
        """Whether every path ends in a leaf. The kernel checks no index."""
        nodes = len(self.features)
        if self.children.shape != (nodes, 2) or not self.thresholds.shape == self.left_shares.shape == (nodes,):
            return False
        links = np.concatenate([self.roots, self.children.ravel()])
        return bool(
            np.all((links >= -len(self.leaves)) & (links < nodes))
            and np.all((self.children < 0) | (self.children > np.arange(nodes)[:, None]))
            and np.all((self.features >= 0) & (self.features < len(self.markers)))
        )

    @classmethod
    def from_lightgbm(cls, text: str, calls: CallDistribution, mean: float, spread: float) -> Self:
        """Read LightGBM's text model of the markers of `calls`, and turn its predictions p into `mean + spread * p`."""
        body = text.partition("end of trees")[0]
        trees = [dict(line.split("=") for line in tree.splitlines()[1:] if line) for tree in body.split("\nTree=")[1:]]

        def gather(key: str, dtype: type) -> Array:
            return np.array(" ".join(tree[key] for tree in trees).split(), dtype)

        leaves = gather("num_leaves", np.int64)
        first_leaf = np.cumsum(leaves) - leaves
        first_node = first_leaf - np.arange(len(trees))
        tree = np.repeat(np.arange(len(trees)), leaves - 1)[:, None]
        children = np.column_stack([gather("left_child", np.int64), gather("right_child", np.int64)])
        used, features = np.unique(gather("split_feature", np.int64), return_inverse=True)
        thresholds = gather("threshold", np.float64)
        return cls(
            calls.markers[used],
            np.append(np.where(leaves > 1, first_node, ~first_leaf), ~leaves.sum()),
            features,
            thresholds,
            children + np.where(children < 0, -first_leaf[tree], first_node[tree]),
            np.append(gather("leaf_value", np.float64) * spread, mean),
            calls.share_at_most(calls.markers[used][features], thresholds),
        )


@kernel
def _add_leaves(
    z: Floats,
    roots: Indices,
    features: Indices,
    thresholds: Values,
    children: Indices,
    left_shares: Values,
    leaves: Values,
    values: Values,
) -> None:
    waiting, shares = np.empty(len(features) + 1, np.int64), np.empty(len(features) + 1)
    for root in roots:
        for sample in range(len(values)):
            waiting[0], shares[0], count = root, 1.0, 1
            while count:
                count -= 1
                node, share = waiting[count], shares[count]
                while node >= 0:
                    value = z[features[node], sample]
                    if np.isnan(value):
                        waiting[count], shares[count] = children[node, 1], share * (1 - left_shares[node])
                        count, share = count + 1, share * left_shares[node]
                    node = children[node, np.int64(value > thresholds[node])]
                values[sample] += share * leaves[~node]
