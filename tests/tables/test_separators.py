"""Text inside cells that looks like another separator, and headings that mean one thing in each kind of table."""

import numpy as np
import pandas as pd
import pytest

from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.phenotypes.loading import load_phenotypes
from elpgv_dist.phenotypes.options import PhenotypeOptions

RANDOM = np.random.default_rng(0)
IDS = [f"IR {number}" for number in range(10, 70)]
CALLS = pd.DataFrame(RANDOM.binomial(2, RANDOM.uniform(0.1, 0.5, 90), (60, 90)), IDS).add_prefix("snp")
RECORDS = pd.DataFrame({"line": IDS, "y": np.arange(60) + 0.5})


@pytest.mark.parametrize(
    "text",
    [
        CALLS.to_csv(index_label="ID"),
        CALLS.to_csv(index_label="ID", sep="\t") + "# from the lab\n# 0 = AA, 1 = AB, 2 = BB\n# end\n",
        *(CALLS.T.to_csv(index_label=corner) for corner in ("CloneID", "genotype_id", "EID")),
    ],
    ids=["spaces in IDs", "notes below", "CloneID", "genotype_id", "EID"],
)
def test_genotypes(text, tmp_path):
    (tmp_path / "calls.txt").write_text(text)
    source = open_source(tmp_path / "calls.txt", tmp_path, ThreadRunner(1))
    assert source.samples.tolist() == IDS
    assert (source.block(slice(None), slice(None))() == CALLS.T.to_numpy()).all()


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("note", ["very " * 20 + "wet", ", ".join("abcdefghi"), "one\ntwo\nthree"])
def test_notes_on_every_record(separator, note, tmp_path):
    RECORDS.assign(note=note).to_csv(tmp_path / "plots.csv", sep=separator, index=False)
    (trait,) = load_phenotypes(tmp_path / "plots.csv", IDS, PhenotypeOptions(traits="y")).traits
    assert trait.values.tolist() == RECORDS["y"].tolist()


def test_a_column_of_varieties_is_no_rival_of_the_ids():
    table = RECORDS.assign(variety=np.repeat(IDS[:30], 2))
    assert load_phenotypes(table, IDS, PhenotypeOptions(traits="y")).report["id_column"] == "line"


def test_a_mistyped_path_is_not_called_damaged(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        load_phenotypes(tmp_path / "plots.csv", IDS, PhenotypeOptions(traits="y"))
