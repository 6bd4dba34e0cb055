import json

import numpy as np
import pandas as pd
import pytest
import zarr
from scipy import stats

from elpgv_dist.commands.simulate import simulate
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.simulation import traits

SMALL = {"samples": 200, "variants": 300}


def calls_of(simulation):
    return simulation.genotypes.block(slice(None), slice(None))()


def test_the_files_hold_the_genotypes_the_trait_and_its_truth(tmp_path):
    result = simulate(**SMALL, qtl=10, h2=0.3, seed=4, out=tmp_path)
    table, qtl = pd.read_csv(tmp_path / "phenotypes.csv"), pd.read_csv(tmp_path / "qtl.csv")
    store = zarr.open_group(result.genotypes, mode="r")
    assert list(table) == ["sample", "trait", "true_value", "family"]
    assert table["sample"].tolist() == store["sample_id"][:].tolist()
    values = qtl["effect"].to_numpy() @ store["call_genotype"][:].sum(axis=2)[qtl["marker"]]
    assert table["true_value"].to_numpy() == pytest.approx(values - values.mean())
    assert json.loads((tmp_path / "summary.json").read_text())["seed"] == 4
    simulate(**SMALL, qtl=10, h2=0.3, seed=4, out=tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        simulate(**SMALL, out=tmp_path)


@pytest.mark.parametrize(("residual", "expected"), [(None, 0.4), (1, 0.4 / 1.4)])
def test_h2_is_the_true_heritability(residual, expected):
    result = simulate(samples=2000, variants=300, qtl=5, h2=0.4, residual_variance=residual, replicates=30)
    shares = result.true_values[result.traits].var() / result.phenotypes[result.traits].var()
    assert shares.mean() == pytest.approx(expected, abs=0.008)
    assert result.summary["h2"] == pytest.approx(expected)
    assert result.qtl["marker"].nunique() > 100


def test_gu_effects_are_gamma():
    effects = simulate(samples=300, variants=3000, qtl=3000, independent=True).qtl["effect"]
    assert stats.kstest(effects.abs(), "gamma", (0.4, 0, effects.abs().mean() / 0.4)).pvalue > 0.01
    assert (effects > 0).mean() == pytest.approx(0.5, abs=0.03)


def test_milton_effects_follow_his_formula():
    result = simulate(samples=20_000, variants=50, qtl=10, h2=0.6, effects="equal", independent=True)
    p = calls_of(result)[result.qtl["marker"]].mean(axis=1) / 2
    assert result.qtl["effect"].abs().to_numpy() == pytest.approx(np.sqrt(0.6 / 10 / (2 * p * (1 - p))), rel=0.03)


def test_the_cases_are_those_of_the_highest_liability():
    liability, ill = (simulate(**SMALL, prevalence=share).phenotypes["trait"] for share in (None, 0.1))
    assert ill.tolist() == (liability > liability.quantile(0.9)).astype(int).tolist()


def test_traits_on_given_genotypes_skip_constant_markers_and_fill_missing_calls():
    calls = np.random.default_rng(0).integers(-1, 3, (40, 100)).astype(np.int8)
    calls[::2] = 2
    source = array_source(calls)
    result = simulate(source, qtl=20, effects="normal")
    assert result.genotypes is source and result.qtl["marker"].tolist() == list(range(1, 40, 2))
    known = np.where(calls[1::2] < 0, np.nan, calls[1::2])
    centred = np.nan_to_num(known - np.nanmean(known, axis=1, keepdims=True))
    assert result.true_values["trait"].to_numpy() == pytest.approx(result.qtl["effect"].to_numpy() @ centred, abs=1e-5)
    with pytest.raises(InputError, match="only 20 markers vary"):
        simulate(source, qtl=21)


def test_replicates_depend_on_no_batch_worker_or_count(client, monkeypatch, tmp_path):
    expected = simulate(**SMALL, replicates=2, workers=1)
    monkeypatch.setattr(traits, "CALLS_PER_TASK", 1)
    with client.as_current():
        found = simulate(**SMALL, replicates=3, out=tmp_path)
    pd.testing.assert_frame_equal(found.phenotypes.drop(columns="trait_3"), expected.phenotypes)
    assert np.array_equal(
        zarr.open_group(found.genotypes, mode="r")["call_genotype"][:].sum(axis=2), calls_of(expected)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"h2": 50}, "--h2"),
        ({"qtl": 301}, "only 300 markers"),
        ({"samples": 0}, "--samples"),
        ({"variants": None}, "--variants"),
        ({"effects": "big"}, "gamma, equal, normal"),
        ({"prevalence": 0.001}, "one class"),
        ({"missing_rate": 5}, "--missing-rate"),
        ({"genotypes": "cohort.bed"}, "for simulated genotypes"),
    ],
)
def test_bad_options_leave_nothing(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        simulate(**SMALL | options, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_warning_about_the_genotypes_is_in_the_summary(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.binomial(2, 0.4, (50, 60))).add_prefix("m").assign(height=random.uniform(3, 9, 50))
    table.rename(index="line{}".format).to_csv(tmp_path / "calls.csv", index_label="sample")
    (warning,) = simulate(tmp_path / "calls.csv", workers=1).summary["warnings"]
    assert "height" in warning
