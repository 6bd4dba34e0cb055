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
from elpgv_dist.methods.samples import piece_rows

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed


@dataclass(frozen=True, eq=False)
class Trees:
    """A genetic value is the sum of one leaf of each tree.

    Node i sends a sample to `children[i, 0]` if its centred genotype at `markers[features[i]]` is at most
    `thresholds[i]`, and else to `children[i, 1]`. A root or a child c below zero is the leaf `leaves[~c]`.
    """

    kind: ClassVar[str] = "trees"
    markers: Indices
    roots: Indices
    features: Indices
    thresholds: Values
    children: Indices
    leaves: Values

    def score(self, genotypes: Packed, rows: Indices) -> Values:
        values = np.zeros(len(rows))
        for piece in spans(len(rows), piece_rows(len(self.markers))):
            z = genotypes.decode(self.markers, rows[piece])
            _add_leaves(z, self.roots, self.features, self.thresholds, self.children, self.leaves, values[piece])
        return values

    def arrays(self) -> dict[str, Array]:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        trees = cls(*(np.asarray(arrays[field.name]) for field in fields(cls)))
        if not trees._sound():
            raise InputError("the stored trees are damaged; copy the model again, or fit again")
        return trees

    def _sound(self) -> bool:
        """Whether every path ends in a leaf. The kernel checks no index."""
        nodes = len(self.features)
        if self.children.shape != (nodes, 2) or self.thresholds.shape != (nodes,):
            return False
        links = np.concatenate([self.roots, self.children.ravel()])
        return bool(
            np.all((links >= -len(self.leaves)) & (links < nodes))
            and np.all((self.children < 0) | (self.children > np.arange(nodes)[:, None]))
            and np.all((self.features >= 0) & (self.features < len(self.markers)))
        )

    @classmethod
    def from_lightgbm(cls, text: str, markers: Indices, mean: float, spread: float) -> Self:
        """Read LightGBM's text model of `markers`, and turn its predictions p into `mean + spread * p`."""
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
        return cls(
            markers[used],
            np.append(np.where(leaves > 1, first_node, ~first_leaf), ~leaves.sum()),
            features,
            gather("threshold", np.float64),
            children + np.where(children < 0, -first_leaf[tree], first_node[tree]),
            np.append(gather("leaf_value", np.float64) * spread, mean),
        )


@kernel
def _add_leaves(
    z: Floats, roots: Indices, features: Indices, thresholds: Values, children: Indices, leaves: Values, values: Values
) -> None:
    for root in roots:
        for sample in range(len(values)):
            node = root
            while node >= 0:
                node = children[node, np.int64(z[features[node], sample] > thresholds[node])]
            values[sample] += leaves[~node]
