"""Each member keeps its own results, and `cv` puts them on the trait's scale as `fit` does."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import elpgv_dist as ed
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.methods.allele_score import AlleleScore
from elpgv_dist.methods.bayes import Sampler
from elpgv_dist.methods.boosting import Boosting
from elpgv_dist.methods.rkhs import Rkhs


@pytest.fixture(scope="module")
def distant():
    """Two populations, of which the second has far more of the alleles that raise the trait."""
    random = np.random.default_rng(3)
    calls = random.binomial(2, np.repeat([0.25, 0.75], 100), (60, 200)).astype(np.int8)
    ids = np.array([f"s{number:03}" for number in range(200)], dtype=object)
    y = calls[:20].sum(axis=0) + random.normal(size=200)
    table = pd.DataFrame({"id": ids, "y": y, "sick": (y > np.median(y[:100])).astype(float)})
    return array_source(calls, ids), table


@pytest.mark.parametrize("methods", [["bayesb"], ["bayesa", "bayescpi"], ["gblup", "rkhs"]])
def test_cv_predicts_a_distant_population_as_fit_does(distant, methods):
    source, table = distant
    options = {"traits": ["y"], "methods": methods, "iterations": 300}
    tested = ed.cross_validate(source, table, splits=[table["id"][100:]], **options)
    expected = ed.fit(source, table[:100], **options).predictions["prediction"][100:].to_numpy()
    assert tested.out_of_fold["prediction"].mean() == pytest.approx(expected.mean(), abs=0.5)
    rmse = tested.metrics.set_index("method")["rmse"]
    lead = "ensemble" if len(methods) > 1 else methods[0]
    assert rmse[lead] == pytest.approx(
        np.sqrt(np.mean((tested.out_of_fold["prediction"] - table["y"][100:].to_numpy()) ** 2))
    )
    alone = ed.fit(source, table[:100], **options | {"methods": methods[:1]}).predictions["prediction"]
    assert rmse[methods[0]] == pytest.approx(np.sqrt(np.mean((alone - table["y"])[100:] ** 2)), abs=0.5)


@pytest.mark.parametrize("method", ["bayesa", "gblup"])
def test_cv_gives_a_distant_population_the_risks_that_fit_does(distant, method):
    source, table = distant
    options = {"traits": ["sick"], "methods": [method], "iterations": 300}
    tested = ed.cross_validate(source, table, splits=[table["id"][100:]], **options)
    expected = ed.fit(source, table[:100], **options).predictions["probability"][100:]
    assert expected.mean() > 0.8
    assert tested.out_of_fold["probability"].mean() == pytest.approx(expected.mean(), abs=0.03)


@dataclass(frozen=True)
class OwnSampler(Sampler):
    pass


@dataclass(frozen=True)
class OwnTrees(Boosting):
    pass


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (Sampler("bayesa", iterations=30), OwnSampler("bayesb", iterations=30)),
        (Boosting(trees=5, markers=3), OwnTrees(trees=5, markers=100, name="wide")),
    ],
)
def test_a_subclass_does_not_get_the_checkpoints_of_its_parent(herd, first, second):
    options = {"traits": ["fat"], "ensemble_rule": "mean"}
    both = ed.fit(herd.bed, herd.table, methods=[first, second], **options).predictions
    for method in (first, second):
        alone = ed.fit(herd.bed, herd.table, methods=[method], **options).predictions
        np.testing.assert_array_equal(both[method.name], alone[method.name])


@pytest.mark.parametrize("name", ["gebv", "Ensemble", "prediction", "split", "case", "gblup", "bayesa", " "])
@pytest.mark.parametrize("kind", [Rkhs, Boosting, AlleleScore])
def test_a_member_cannot_take_the_name_of_a_column_or_of_another_method(herd, kind, name):
    with pytest.raises(ed.InputError, match="can't be named"):
        ed.fit(herd.bed, herd.table, traits=["fat"], methods=["bayesb", kind(name=name)])
