"""What a prediction method is given, and what it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from elpgv_dist.arrays import Array, Indices, Values

if TYPE_CHECKING:
    from elpgv_dist.columns import Column, Cost, Shape
    from elpgv_dist.engine.packed import Packed
    from elpgv_dist.engine.workspace import Workspace
    from elpgv_dist.families import Family
    from elpgv_dist.mixed.gblup import Blup


@dataclass(frozen=True, eq=False)
class Problem:
    """What all the columns of a run share.

    Attributes
    ----------
    workspace, shared
        The folder of the methods being fitted; and that of the run, for what others can use too, such as ZZ'.
    contigs, positions
        Each marker's chromosome, as a number, and its place on it.
    blups
        The mixed model that adjusted each column.
    """

    genotypes: Packed
    workspace: Workspace
    shared: Workspace
    contigs: NDArray[np.int32]
    positions: Indices
    blups: Mapping[Column, Blup] = field(default_factory=dict)


class Model(Protocol):
    """A fitted method, which can score any samples that are packed with the training markers and centring."""

    kind: ClassVar[str]

    def score(self, genotypes: Packed, rows: Indices) -> Values:
        """The genetic values of some rows, computed in this process and in bounded memory."""

    def arrays(self) -> dict[str, Array]:
        """Numeric arrays to store. Names that start with `training_` describe samples, and are stored apart."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Rebuild the model from what `arrays` gave. Raises KeyError if an array is absent."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """One method's result for one column.

    `values` are the genetic values of `Column.scored`, in the trait's units or, if a `family` is given, on the scale
    of its link. `details` holds variances and diagnostics as plain JSON values.
    """

    values: Array
    model: Model | None = None
    family: Family | None = None
    details: dict[str, Any] = field(default_factory=dict)


class Method(ABC):
    """A frozen dataclass of settings, with a `name`. Methods of one class are fitted together, and can share batches.

    Attributes
    ----------
    additive
        Whether its models are `Additive`, and so part of the breeding value.
    erratic
        Whether its accuracy swings widely between training sets, so that its weight gets a prior.
    fits_records
        Whether it models the records itself. Other methods regress `Column.adjusted`.
    """

    additive: ClassVar[bool] = False
    erratic: ClassVar[bool] = False
    fits_records: ClassVar[bool] = False
    name: str

    @classmethod
    @abstractmethod
    def cost(cls, methods: Sequence[Self], shape: Shape) -> Cost | None:
        """What `fit` will take; None if it does no work."""

    @classmethod
    @abstractmethod
    def fit(cls, methods: Sequence[Self], problem: Problem, columns: Sequence[Column]) -> list[list[Estimate]]:
        """Fit every column, as tasks of the workspace. The result is indexed by method, then by column."""
