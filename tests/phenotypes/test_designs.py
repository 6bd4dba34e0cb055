import json

import numpy as np
import pandas as pd
import pytest

from elpgv_dist.errors import InputError
from elpgv_dist.phenotypes.loading import encode_new, load_phenotypes
from elpgv_dist.phenotypes.options import PhenotypeOptions
from elpgv_dist.runtime.fingerprints import fingerprint

IDS = ["c", "a", "b", "unrecorded"]
PLOTS = pd.DataFrame(
    [
        ("a", "north", 1, 2020, 0.5, 1, 10.0),
        ("check", "south", 2, 2020, 0.1, 1, 11.0),
        ("a", "south", 1, 2021, 0.2, 2, 12.0),
        ("b", "south", 2, 2021, np.nan, 1, 13.0),
        ("b", "north", 1, 2020, 0.3, 1, np.nan),
        ("c", "north", 2, 2020, 0.4, 3, 15.0),
        ("c", "west", 1, 2021, 0.6, 0, 16.0),
    ],
    columns=["line", "site", "block", "year", "cover", "plants", "y"],
)


def load(table=PLOTS, ids=IDS, **options):
    return load_phenotypes(table, ids, PhenotypeOptions(**{"traits": "y"} | options))


def spelled(term):
    return [term.levels[code] for code in term.codes]


def test_a_design_worked_by_hand():
    loaded = load(covariates="cov*", factors="site", random=["site:block", "line:site"], record_weight="plants")
    design = loaded.design
    assert design.individual.tolist() == [0, 1, 1, 2, 4]
    np.testing.assert_array_equal(loaded.traits[0].values, [15, 10, 12, np.nan, 11])
    assert design.weight.tolist() == [3, 1, 2, 1, 1]
    assert design.covariates.ravel().tolist() == [0.4, 0.5, 0.2, 0.3, 0.1]
    assert design.factors[0].levels == ("north", "south")
    assert spelled(design.random[0]) == ["north:2", "north:1", "south:1", "north:1", "south:2"]
    assert spelled(design.random[1]) == ["c:north", "a:north", "a:south", "b:north", "check:south"]
    report = json.loads(json.dumps(loaded.report))
    assert report["missing_by_covariate"] == {"cover": 1}
    assert report["records"] + sum(report["dropped"].values()) == report["rows"] == 7


def test_row_order_changes_nothing_and_other_samples_values_move_no_record():
    generator = np.random.default_rng(0)
    ids = [f"s{number}" for number in range(20)]
    table = pd.DataFrame({"id": generator.choice([*ids, "x", "z"], 200), "site": generator.choice(list("pqr"), 200)})
    table["y"] = generator.normal(size=200)

    def content(table):
        loaded = load(table, ids, factors="site", random="id:site", group="id")
        terms = [(term.codes, term.levels) for term in (*loaded.design.factors, *loaded.design.random)]
        return (
            fingerprint(loaded.design.individual, terms, loaded.groups),
            loaded.design.individual,
            loaded.traits[0].values,
        )

    digest, sample, values = content(table)
    shuffled = content(table.sample(frac=1, random_state=1))
    assert shuffled[0] == digest
    np.testing.assert_array_equal(shuffled[2], values)
    changed = content(table.assign(y=table["y"].where(table["id"] != "s3", -table["y"])))
    assert changed[0] == digest
    np.testing.assert_array_equal(changed[2][sample != 3], values[sample != 3])


def test_conditions_on_one_column_are_alternatives():
    assert load(where=["site=south", "site=West", "year=2021"]).traits[0].values.tolist() == [16, 12, 13]
    assert load(where={"year": 2021, "block": [1]}).traits[0].values.tolist() == [16, 12]


def test_test_on_marks_records():
    loaded = load(test_on="year=2021")
    assert loaded.traits[0].values[loaded.test_records].tolist() == [16, 12, 13]


def test_a_removed_sample_does_not_return_as_a_check():
    loaded = load_phenotypes(PLOTS, ["c", "b"], PhenotypeOptions(traits="y", factors="site"), remove=["a"])
    assert loaded.traits[0].values[loaded.design.individual >= 2].tolist() == [11]


def test_a_covariate_file_is_joined_by_its_own_ids(tmp_path):
    (tmp_path / "pcs.eigenvec").write_text("0 b 0.2 2\n0 c 0.3 -9\n0 a 0.1 1\n")
    named = load(covariate_file=tmp_path / "pcs.eigenvec", covariates="PC*").design
    assert named.covariates.tolist() == [[0.1, 1], [0.1, 1], [0.2, 2], [0.2, 2]]
    assert load(covariate_file=tmp_path / "pcs.eigenvec").design.covariate_names == ("PC1", "PC2")


def test_fid_and_iid_match_joined_ids():
    table = pd.DataFrame({"FID": ["f", "g", "g"], "IID": [1, 1, 2], "y": [0.1, 0.2, 0.3]})
    assert load(table, ["g_2", "g_1", "f_1"]).traits[0].values.tolist() == [0.3, 0.2, 0.1]
    with pytest.raises(InputError, match="more than one FID"):
        load(table, ["1", "2"])


def test_row_numbers_are_not_taken_for_ids():
    table = pd.DataFrame({"id": [1, 2, 3], "tree": [3, 1, 2], "y": [0.3, 0.1, 0.2]})
    with pytest.raises(InputError, match="--id"):
        load(table, ["1", "2", "3"])
    assert load(table, ["1", "2", "3"], id="tree").traits[0].values.tolist() == [0.1, 0.2, 0.3]


def test_low_overlap_shows_both_sides(caplog):
    caplog.set_level("INFO")
    table = pd.DataFrame({"id": ["a", "b", "x1", "x2", "x3"], "y": range(5)})
    load(table, ["a", "b", "g1", "g2", "g3"])
    assert "2 of 5" in caplog.text and "'x1'" in caplog.text and "'g1'" in caplog.text
    assert [each.message for each in caplog.records if each.levelname == "WARNING"] == [
        "the DataFrame: 2 of 5 IDs match the genotypes."
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"traits": None}, "--trait; it could be 'block', 'year', 'cover', 'plants', 'y'"),
        ({"covariates": "site"}, "use --factor"),
        ({"covariates": "PC*"}, "no column 'PC.' .--covariate"),
        ({"covariates": "y*"}, "'y' is the --trait"),
        ({"random": "site:plot"}, "no column 'plot' .--random"),
        ({"where": "year"}, "COLUMN=VALUE"),
        ({"where": "year=1999"}, "its values are '2020', '2021'"),
        ({"test_on": ["year=2020", "year=2021"]}, "to train on"),
        ({"covariate_file": PLOTS[["line", "cover"]]}, "one row a sample"),
        ({"table": PLOTS.assign(plants=-1), "record_weight": "plants"}, "negative"),
        ({"table": PLOTS.replace("west", "North"), "factors": "site"}, "'North' and 'north'"),
        ({"table": PLOTS.replace("west", "-9"), "factors": "site"}, "--missing=-9"),
    ],
)
def test_bad_options_name_the_remedy(options, message):
    with pytest.raises(InputError, match=message):
        load(**options)


def test_the_trait_is_the_only_column_left():
    loaded = load(traits=None, factors="year:block", covariates="cover", record_weight="plants")
    assert [trait.name for trait in loaded.traits] == ["y"]


def trait_of(values, **options):
    return load(pd.DataFrame({"id": IDS, "y": values}), **options).traits[0]


@pytest.mark.parametrize(
    ("values", "options", "expected", "case"),
    [
        ([0, 1, 1, None], {}, [0, 1, 1, np.nan], "1"),
        ([False, True, True, False], {}, [0, 1, 1, 0], "1"),
        ([1, 2, 2, 1], {}, [0, 1, 1, 0], "2"),
        ([1, 2, 2, 1], {"case": 1}, [1, 0, 0, 1], "1"),
        ([0, 1, 2, 1], {"trait_type": "binary"}, [np.nan, 0, 1, 0], "2"),
        ([0, 1, 2, 1], {"case": 0, "control": 2}, [1, np.nan, 0, np.nan], "0"),
        ([0, 1, 2, 1], {"trait_type": "continuous"}, [0, 1, 2, 1], None),
        ([0, 1, 0, 1], {"trait_type": "continuous"}, [0, 1, 0, 1], None),
        ([0, 1, -1, 1], {"missing": ["-1"]}, [0, 1, np.nan, 1], "1"),
        ([0, 1, -1, 1], {"trait_type": "continuous"}, [0, 1, -1, 1], None),
        (["ill", "well", "NA", "ill"], {"case": "ill"}, [1, 0, np.nan, 1], "ill"),
        (["ill", "well", "NA", "ill"], {"control": "ill"}, [0, 1, np.nan, 0], "well"),
        (["ill", "well", "unsure", "ill"], {"case": "ill", "control": "well"}, [1, 0, np.nan, 1], "ill"),
    ],
)
def test_binary_traits(values, options, expected, case):
    trait = trait_of(values, **options)
    np.testing.assert_array_equal(trait.values, expected)
    assert (trait.family == "binary", trait.case) == (case is not None, case)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([0, 1, 2, 1], {}, "--trait-type"),
        ([0, 1, -1, 1], {}, "--missing=-1"),
        (["ill", "well", "ill", "ill"], {}, "say which is the case with --case"),
        (["ill", "well", "ill", "ill"], {"case": "sick"}, "not 'sick'"),
        (["ill", "well", "unsure", "ill"], {"case": "ill"}, "--case and --control"),
        ([1.5, 2.5, 3.5, 4.5], {"trait_type": "binary"}, "two classes"),
        ([0, 1, -9, 1], {"case": 1, "control": 0}, "--missing=-9"),
    ],
)
def test_unclear_classes_stop(values, options, message):
    with pytest.raises(InputError, match=message):
        trait_of(values, **options)


def test_case_applies_to_the_traits_that_it_can_describe():
    table = pd.DataFrame({"id": IDS, "a": ["ill", "well"] * 2, "b": [0, 1] * 2, "c": [1.5, 2, 3, 4]})
    assert [trait.case for trait in load(table, traits=list("abc"), case="ill").traits] == ["ill", "1", None]


def test_new_samples_take_the_codes_of_the_fit():
    encoding = json.loads(json.dumps(load(factors="site", covariates="cover", random="block").encoding))
    new = pd.DataFrame({"name": ["n1", "n2", "n3", "n4"], "site": ["west", "east", "south", "south"]})
    design = encode_new(encoding, new.assign(cover=[1.5, 2, 3, None]), ["n3", "n2", "n1", "n4"])
    assert design.individual.tolist() == [0, 1, 2, 3]
    assert design.factors[0].levels == ("north", "south", "west")
    assert design.factors[0].codes.tolist() == [1, -1, 2, 1]
    np.testing.assert_array_equal(design.covariates.ravel(), [3, 2, 1.5, np.nan])
    with pytest.raises(InputError, match=r"'West'.*resembles 'west'"):
        encode_new(encoding, new.assign(cover=1).replace("west", "West"), ["n1", "n2", "n3", "n4"])
    with pytest.raises(InputError, match=r"'n1'.*resembles 'N1'"):
        encode_new(encoding, new.assign(cover=1), ["N1", "n2", "n3", "n4"], id="name")
