"""Tables whose numbers could be read in two ways, and tables with columns that are no markers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import elpgv_dist as ed
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.non_markers import without_phenotypes


def population(kind, seed=0):
    """Counts of shape (samples, markers), with 5% NaN."""
    rng, shape = np.random.default_rng(seed), (120, 200)
    frequency = rng.uniform(0.05, 0.5, shape[1])
    counts = {
        "minor": rng.binomial(2, frequency, shape),
        "major": rng.binomial(2, 1 - frequency, shape),
        "inbred": 2 * rng.binomial(1, frequency, shape),
        "f2": rng.binomial(2, 0.5, shape),
    }[kind]
    return np.where(rng.random(shape) < 0.05, np.nan, counts)


def table(values, code=np.nan):
    return pd.DataFrame(values).fillna(code).add_prefix("snp").add_prefix("line", axis=0).rename_axis("line")


@pytest.mark.parametrize("kind", ["minor", "major", "inbred", "f2"])
def test_minus_one_beside_two(write, read, calls, kind):
    counts = population(kind)
    centred = write("centred.csv", table(counts - 1, 2).to_csv())
    with pytest.raises(InputError, match=r"centred\.csv .*--missing call=2 .*--missing call=-1"):
        read(centred)
    trained = read(centred, missing=["call=2"])
    assert_array_equal(calls(trained).T, counts)
    one = write("one.csv", table(counts - 1, 2)[:1].to_csv())
    assert_array_equal(calls(read(one, like=trained.description)).T, counts[:1])
    for missing in ([], ["-1"], ["2", "call=none"]):  # the option may be meant for the phenotypes
        assert_array_equal(calls(read(write("plain.csv", table(counts, -1).to_csv()), missing=missing)).T, counts)
    no_code = write("na.csv", table(counts - 1).to_csv())
    assert_array_equal(calls(read(no_code, missing=["-1", "call=none"])).T, counts)


def test_a_new_sample_with_two_for_missing_is_refused_after_centred_training(write, read):
    counts = population("major")
    trained = read(write("old.csv", table(counts - 1).to_csv()))
    with pytest.raises(InputError, match="--missing call=2"):
        read(write("new.csv", table(counts - 1, 2)[:1].to_csv()), like=trained.description)


def test_two_without_minus_one_is_asked_about_after_training_with_two_for_missing(write, read, calls):
    trained = read(write("old.csv", table(population("major") - 1, 2).to_csv()), missing=["call=2"])
    values = np.resize([0, 1, 2], (1, 200))
    path, like = write("new.csv", table(values).to_csv()), trained.description
    with pytest.raises(InputError, match=r"call=2.*call=none"):
        read(path, like=like)
    assert_array_equal(calls(read(path, like=like, missing=["call=2"])).T, np.where(values == 2, np.nan, values + 1))
    assert_array_equal(calls(read(path, like=like, missing=["call=none"])).T, values)


def test_a_store_cannot_take_a_code_for_its_calls(write, read, tmp_path):
    ed.convert(write("in.csv", table(population("minor")).to_csv()), tmp_path / "in.zarr")
    with pytest.raises(InputError, match=r"in\.zarr .*convert its table again"):
        read(tmp_path / "in.zarr", missing=["call=2"])


@pytest.mark.parametrize("part", [np.s_[:40], np.s_[:, :60]])
def test_parts_that_are_coded_differently_are_refused(write, read, part):
    counts = population("major")
    counts[part] -= 1
    with pytest.raises(InputError, match="code them alike"):
        read(write("in.csv", table(counts).to_csv()))


def test_either_reading_of_a_doubtful_table_can_be_had(write, read, calls):
    presence = population("inbred") / 2
    path = write("in.csv", table(presence, 2).to_csv())
    with pytest.raises(InputError, match=r"--missing call=2.*--missing call=none"):
        read(path)
    assert_array_equal(calls(read(path, missing=["2"])).T, presence)
    assert_array_equal(calls(read(path, missing=["call=none"])).T, table(presence, 2))


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, -1), (0.5, 0)])
def test_a_measurement_among_whole_calls_is_left_out(write, read, calls, caplog, turned, scale, shift):
    counts = population("inbred") * scale
    frame = table(counts + shift)
    frame.insert(7, "oil", np.linspace(0.1, 1.9, len(frame)))
    frame["score"] = np.arange(len(frame)) % 4 + 1
    path = write("in.csv", (frame.T.rename_axis("marker") if turned else frame).to_csv())
    source = read(path)
    assert_array_equal(calls(source).T, counts)
    assert (source.description["not_markers"], source.ploidy) == (["oil", "score"], 2 * scale)
    assert "oil, score" in caplog.text
    assert_array_equal(calls(read(write("one.csv", frame[5:6].to_csv()), like=source.description)).T, counts[5:6])


def test_imputed_markers_are_kept(write, read):
    frame = table(population("minor"))
    frame["snp3"] = dosages = np.linspace(0.1, 1.9, len(frame))
    frame["filled"] = np.where(np.arange(len(frame)) % 2, 0.37, 1)
    frame["Rht_B1"] = np.where(np.arange(len(frame)) % 2, dosages, 1)
    assert len(read(write("few.csv", frame.to_csv())).variants) == 202
    assert len(read(write("all.csv", (frame * 0.9).assign(waxy=dosages).to_csv())).variants) == 203


def test_columns_of_the_phenotypes_are_no_markers(write, read):
    source = read(write("in.csv", table(population("minor")).assign(Sick=1, lame=0, waxy=2).to_csv()))
    kept = without_phenotypes(source, ["sick", "snp3"], str.lower)
    assert (kept.description["not_markers"], len(kept.variants)) == (["Sick"], 202)


def test_a_score_that_is_seldom_above_two_sets_no_ploidy(write, read):
    source = read(write("in.csv", table(population("minor")).assign(score=[3, 4, *[1] * 118]).to_csv()))
    assert (source.description["not_markers"], source.ploidy) == (["score"], 2)


@pytest.mark.parametrize(("shift", "code"), [(0, 2), (0, -1), (1, -1), (-1, 2)])
def test_a_code_for_the_calls_is_obeyed_in_a_backcross(write, read, calls, shift, code):
    """Every frequency is alike there, so no code shows in its behaviour."""
    values = np.minimum(population("f2"), 1) + shift
    path, expected = write("in.csv", table(values, code).to_csv()), values + (shift < 0)
    trained = read(path, missing=[f"call={code}"])
    assert_array_equal(calls(trained).T, expected)
    assert_array_equal(calls(read(path, like=trained.description)).T, expected)


def test_a_code_that_may_be_for_the_phenotypes_removes_no_call_unseen(write, read, calls):
    values = table(np.minimum(population("f2"), 1), -1)
    path = write("backcross.csv", values.to_csv())
    with pytest.raises(InputError, match=r"--missing call=-1.*--missing call=none"):
        read(path, missing=["-1"])
    assert_array_equal(calls(read(path, missing=["-1", "call=none"])).T, values + 1)


@pytest.mark.parametrize(("code", "shift"), [("2", 0), ("2.0", 0), ("1", 0), ("0", 0), ("-1", -1)])
@pytest.mark.parametrize("last", [1, 0.5])
def test_a_code_that_stays_a_call_stops_the_run(write, read, calls, code, shift, last):
    counts = population("minor")
    counts[-1, -1] = last
    path = write("in.csv", table(counts + shift).to_csv())
    for like in (None, read(path).description):
        with pytest.raises(InputError, match=r"in\.csv has -?\d as a call.*phenotypes alone, add --missing call=none"):
            read(path, missing=[code, "none"], like=like)
        assert_array_equal(calls(read(path, missing=[code, "call=none"], like=like)).T, counts)
