"""What a prediction method is given, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from elpgv_dist.engine.packed import Packed
    from elpgv_dist.engine.workspace import Workspace
    from elpgv_dist.phenotypes.records import Design, Trait


@dataclass(frozen=True, eq=False)
class Adjusted:
    """A column's training phenotypes less the effects that are not genetic, one mean a genotyped sample.

    `rows` are sorted genotype rows. `precision` is each mean's inverse error variance, scaled to average 1.
    """

    rows: NDArray[np.int64]
    values: NDArray[np.float64]
    precision: NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Column:
    """One trait on one training set.

    `training` marks records, all of which have a value. `scored` holds the sorted genotype rows to predict.
    With `keep`, methods also return their models. `adjusted` is filled in from GBLUP, which runs first.
    """

    trait: Trait
    training: NDArray[np.bool_]
    scored: NDArray[np.int64]
    seed: int
    keep: bool = False
    adjusted: Adjusted | None = None

    @property
    def response(self) -> NDArray[np.float64]:
        """One value a record, NaN outside the training set. Methods read phenotypes through nothing else."""
        return np.where(self.training, self.trait.values, np.nan)


@dataclass(frozen=True, eq=False)
class Problem:
    """What all the columns of a run share. `contigs` numbers each marker's chromosome."""

    genotypes: Packed
    design: Design
    workspace: Workspace
    contigs: NDArray[np.int32]
    positions: NDArray[np.int64]


@dataclass(frozen=True)
class Shape:
    """The size of a run, known before any genotype is read. `memory` is the bytes that one task may use."""

    samples: int
    training_samples: int
    markers: int
    records: int
    columns: int
    dosages: bool
    memory: int


@dataclass(frozen=True)
class Cost:
    """How a method will run, and what it takes: seconds on one core, and bytes at the peak."""

    solver: str
    seconds: float
    task_memory: int
    driver_memory: int = 0
    disk: int = 0


class Model(Protocol):
    """A fitted method, which can score any samples that are packed with the training markers and centring."""

    kind: ClassVar[str]

    def score(self, genotypes: Packed, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """The genetic values of some rows, computed in this process and in bounded memory."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Numeric arrays to store. Names that start with `training_` describe samples, and are stored apart."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        """Rebuild the model from what `arrays` gave. Raises KeyError if an array is absent."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """One method's result for one column.

    `values` are the genetic values of `Column.scored`, in the trait's units or, with `liability`, in probit
    units. `details` holds variances and diagnostics as plain JSON values.
    """

    values: NDArray[np.floating[Any]]
    model: Model | None = None
    liability: bool = False
    details: dict[str, Any] = field(default_factory=dict)


class Method(Protocol):
    """A frozen dataclass of settings. Methods of one class are fitted together, so that they can share batches.

    A method whose accuracy swings widely between training sets has `erratic = True`, and its weight gets a prior.
    """

    @property
    def name(self) -> str: ...

    @property
    def additive(self) -> bool:
        """True if its models are `Additive`."""

    @classmethod
    def cost(cls, methods: Sequence[Self], shape: Shape) -> Cost: ...

    @classmethod
    def fit(cls, methods: Sequence[Self], problem: Problem, columns: Sequence[Column]) -> list[list[Estimate]]:
        """Fit every column, as tasks of the workspace. The result is indexed by method, then by column."""
