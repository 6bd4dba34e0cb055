"""The options of `fit` and `cross_validate`, sorted by the step that uses them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

from elpgv_dist import limits
from elpgv_dist.ensemble.rules import check_rule
from elpgv_dist.errors import InputError, check_count
from elpgv_dist.evaluation.splits import check_split_options
from elpgv_dist.families import Family
from elpgv_dist.families.binary import check_prevalence
from elpgv_dist.methods.protocol import Method
from elpgv_dist.methods.registry import DEFAULT_METHODS, MethodSpec, resolve_methods
from elpgv_dist.phenotypes.lists import IdList, as_list
from elpgv_dist.phenotypes.options import PhenotypeOptions, as_texts
from elpgv_dist.pipeline.session import Resources
from elpgv_dist.quality.options import QcOptions, flag
from elpgv_dist.runtime.files import PathLike

if TYPE_CHECKING:
    from elpgv_dist.mixed.plan import SolverOptions

DEFAULT_SEED = 1
_TESTS = ("test_on", "forward")

# A preset is a list of (defaults, rivals). If the user gives any of the rivals, none of those defaults applies.
_PRESETS: dict[str, list[tuple[dict[str, Any], tuple[str, ...]]]] = {
    "gu2024": [
        ({"methods": ("gblup", "bayesa", "bayesb", "bayescpi"), "ensemble_rule": "reference", "iterations": 5000}, ()),
        ({"burn_in": 1000}, ("iterations",)),
        ({"test_fraction": 0.1, "repeats": 100}, ("folds", "test_on", "forward", "splits")),
        ({"linear": True}, ("trait_type",)),
        ({"keep_outliers": True, "ignore": ("all",)}, ()),
    ]
}


@dataclass(frozen=True)
class ModelOptions:
    """What is fitted, and how the results are presented. With `linear`, a binary trait gets no probit."""

    methods: Sequence[MethodSpec] = DEFAULT_METHODS
    ensemble_rule: str = "out-of-fold"
    preset: str | None = None
    linear: bool = False
    iterations: int | None = None
    burn_in: int | None = None
    seed: int = DEFAULT_SEED
    kinship: PathLike | None = None
    prevalence: float | None = None
    lower_is_better: Sequence[str] = ()
    report_ids: bool = False
    keep_outliers: bool = False
    pcs: int = 0

    def __post_init__(self) -> None:
        methods = self.methods.split(",") if isinstance(self.methods, str) else self.methods
        object.__setattr__(self, "methods", tuple(methods))
        object.__setattr__(self, "lower_is_better", as_texts(self.lower_is_better))
        check_rule(self.ensemble_rule)
        check_count("--seed", self.seed, 0)
        object.__setattr__(self, "seed", int(self.seed))
        check_count("--pcs", self.pcs, 0, limits.COMPONENTS)
        if self.prevalence is not None:
            check_prevalence(self.prevalence)

    def members(self) -> list[Method]:
        """The methods of the ensemble."""
        return resolve_methods(self.methods, iterations=self.iterations, burn_in=self.burn_in, kinship=self.kinship)

    def solver_options(self) -> SolverOptions:
        """How the mixed model that adjusts the records is solved. A member may bring settings for it."""
        from elpgv_dist.mixed.plan import SolverOptions

        return next((each for each in self.members() if isinstance(each, SolverOptions)), SolverOptions(self.kinship))

    @property
    def inner_folds(self) -> bool:
        """Whether the weights need predictions from inner folds."""
        return self.ensemble_rule == "out-of-fold" and len(self.methods) > 1

    def has_inner_folds(self, family: Family) -> bool:
        """Whether the weights need them, or the calibration does, or the percentiles along the components."""
        return self.inner_folds or (family.needs_calibration and (self.ensemble_rule == "out-of-fold" or self.pcs > 0))


@dataclass(frozen=True)
class SplitOptions:
    """The outer splits of a cross-validation."""

    folds: int | None = None
    test_fraction: float | None = None
    repeats: int = 1
    splits: Mapping[str, Any] | Sequence[Any] | None = None

    def __post_init__(self) -> None:
        check_split_options(self.folds, self.test_fraction, self.repeats)
        if self.splits is not None and not isinstance(self.splits, Mapping):
            object.__setattr__(self, "splits", {f"split{k}": split for k, split in enumerate(self.splits, 1)})

    @property
    def dealing(self) -> dict[str, Any]:
        """The options of `outer_splits`."""
        return {"folds": self.folds, "test_fraction": self.test_fraction, "repeats": self.repeats}


@dataclass(frozen=True)
class ListOptions:
    """Samples and markers to use or to leave out."""

    keep: IdList = None
    remove: IdList = None
    extract: IdList = None
    exclude: IdList = None

    def __post_init__(self) -> None:
        for name, listed in vars(self).items():
            if listed is not None and not isinstance(listed, str) and not hasattr(listed, "__fspath__"):
                object.__setattr__(self, name, sorted(as_list(listed, name)))


@dataclass(frozen=True)
class Options:
    """All the options of one analysis. `splits` is None for `fit`."""

    phenotypes: PhenotypeOptions
    model: ModelOptions
    lists: ListOptions
    qc: QcOptions
    resources: Resources
    splits: SplitOptions | None

    @classmethod
    def of(cls, command: str, given: Mapping[str, Any]) -> Options:
        """Sort and check the keyword options of "fit" or "cv". An option that is None takes its default."""
        groups: list[Any] = [PhenotypeOptions, ModelOptions, ListOptions, QcOptions, Resources]
        groups += [SplitOptions] if command == "cv" else []
        known = [each.name for group in groups for each in fields(group) if command == "cv" or each.name not in _TESTS]
        if unknown := [name for name in given if name not in known]:
            hint = "".join(f"; did you mean {name!r}?" for name in get_close_matches(unknown[0], known, 1))
            raise TypeError(f"{command} has no option {unknown[0]!r}{hint}")
        given = {name: value for name, value in given.items() if value is not None}
        _check_one_kind_of_split(given)
        values = _preset(given) | given
        parts = [group(**{f.name: values[f.name] for f in fields(group) if f.name in values}) for group in groups]
        return cls(*parts) if command == "cv" else cls(*parts, None)  # type: ignore[call-arg]

    @property
    def command(self) -> str:
        """The analysis that these options are for."""
        return "fit" if self.splits is None else "cv"

    def decisive(self) -> dict[str, Any]:
        """The options that decide the results, which are all but the resources."""
        groups = (self.phenotypes, self.model, self.lists, self.qc, self.splits)
        return {name: value for group in groups if group for name, value in vars(group).items()}


def _preset(given: Mapping[str, Any]) -> dict[str, Any]:
    if "preset" not in given:
        return {}
    if given["preset"] not in _PRESETS:
        raise InputError(f"there is no preset {given['preset']!r}; choose from {', '.join(_PRESETS)}")
    parts = [part for part, rivals in _PRESETS[given["preset"]] if not given.keys() & rivals]
    return {name: value for part in parts for name, value in part.items()}


def _check_one_kind_of_split(given: Mapping[str, Any]) -> None:
    kinds = [name for name in (*_TESTS, "splits", "folds", "test_fraction", "repeats") if name in given]
    if len(kinds) > 1 and kinds[0] in (*_TESTS, "splits"):
        first, second = (name if name == "splits" else flag(name) for name in kinds[:2])
        raise InputError(f"{first} already decides what is held out; leave out {second}")
