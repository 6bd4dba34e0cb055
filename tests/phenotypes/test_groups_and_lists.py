import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from elpgv_dist.errors import InputError
from elpgv_dist.phenotypes.lists import select_markers, select_samples
from elpgv_dist.phenotypes.loading import load_phenotypes
from elpgv_dist.phenotypes.options import PhenotypeOptions

IDS = list("abcdef")
TABLE = pd.DataFrame({"id": list("abbcde"), "family": [1, 1, 2, 2, 3, None], "y": np.arange(6) / 7})


def groups(table=TABLE, ids=IDS, **options):
    return load_phenotypes(table, ids, PhenotypeOptions(traits="y", **options)).groups


def written(folder, text):
    (folder / "list.txt").write_bytes(text.encode())
    return folder / "list.txt"


def test_a_sample_in_two_families_joins_them_but_a_check_does_not():
    checks = pd.DataFrame({"id": "check", "family": [2, 3], "y": 1.0})
    assert groups(pd.concat([TABLE, checks]), group="family", factors="family").tolist() == [0, 0, 0, 1, 2, 3]
    assert groups() is None


@pytest.mark.parametrize(
    "pairs",
    [
        "d f\n",
        "d f 0.25\n",
        "x d y f\n",
        "ID1 ID2 HetHet IBS0 Kinship\nd f 0.1 0 0.25\na e 0.1 0.1 0.001\n",
        "FID\tID1\tID2\tKinship\nx\td\tf\t0.25\n",
        "#FID1\tIID1\tFID2\tIID2\tNSNP\tKINSHIP\nx\td\ty\tf\t9\t0.25\nx\ta\ty\te\t9\t-inf\n",
        "  FID1  IID1  FID2  IID2 RT  PI_HAT\n  x  d  y  f UN  0.5\n  x  a  y  e UN  0.01\n",
        "animal,sire,dam\nd,bull,0\nf,bull,0\na,0,0\ne,NA,0\n",
        "dam,sire,animal\n0,bull,d\n0,bull,f\n0,0,a\n",
        "animal,sire,dam\nd,bull,cow\n,,\nf,bull,heifer\na,0,0\n",
    ],
)
def test_pairs_and_families_form_connected_groups(tmp_path, pairs):
    assert groups(group="family", relatives=written(tmp_path, pairs)).tolist() == [0, 0, 0, 1, 2, 1]


def test_a_pair_file_may_list_no_pair_but_not_only_strangers(tmp_path):
    assert groups(relatives=written(tmp_path, "#IID1\tIID2\tKINSHIP\n")).tolist() == list(range(6))
    with pytest.raises(InputError, match="names no genotyped sample"):
        groups(relatives=written(tmp_path, "ID1 ID2\nx y\n"))


@pytest.mark.parametrize(
    "text",
    ["d\nb\n", "\ufeffd\r\n\r\n b \r\n", "a d\na b 0 0 1 -9\n", "#FID\tIID\na\td\na\tb\n", "#IID SEX\nd a\nb a\n"],
)
def test_sample_lists(tmp_path, text):
    assert select_samples(IDS, written(tmp_path, text), None).tolist() == [1, 3]
    assert select_samples(IDS, list("abc"), written(tmp_path, text)).tolist() == [0, 2]


def test_lists_match_joined_ids_and_ids_with_spaces(tmp_path):
    assert select_samples(["f_1", "g_1", "Red King"], written(tmp_path, "g 1\nRed King\n")).tolist() == [1, 2]


def test_a_list_that_would_do_nothing_or_leave_nothing_stops(tmp_path):
    with pytest.raises(InputError, match="FID and an IID"):
        select_samples(IDS, None, written(tmp_path, "a withdrawn\n"))
    with pytest.raises(InputError, match="--extract names no marker"):
        select_markers(IDS, ["z"], None)
    with pytest.raises(InputError, match="no sample is left"):
        select_samples(IDS, ["a"], ["a"])


def test_lists_and_pairs_agree_with_plink(data, require, tmp_path):
    require(shutil.which("plink2"), "plink2 is not installed")
    fam, bim = (pd.read_csv(data / f"mice/mice.{kind}", sep=r"\s+", header=None, dtype=str) for kind in ("fam", "bim"))
    lists = {"keep": fam[::9], "remove": fam.loc[::2, :1], "extract": bim[1][::5], "exclude": bim[1][::3]}
    command = ["plink2", "--bfile", data / "mice/mice", "--threads", "1", "--memory", "700", "--out", tmp_path / "out"]
    for name, rows in lists.items():
        rows.to_csv(tmp_path / name, sep=" ", header=False, index=False)
        command += [f"--{name}", tmp_path / name]
    subprocess.run([*command, "--make-bed", "--make-king-table"], check=True, capture_output=True)
    samples = fam[1][select_samples(fam[1], tmp_path / "keep", tmp_path / "remove")].tolist()
    markers = bim[1][select_markers(bim[1], tmp_path / "extract", tmp_path / "exclude")].tolist()
    assert samples == pd.read_table(tmp_path / "out.fam", header=None)[1].tolist()
    assert sorted(markers) == sorted(pd.read_table(tmp_path / "out.bim", header=None)[1])

    table = pd.DataFrame({"id": samples, "y": np.arange(len(samples))})
    group = pd.Series(groups(table, samples, relatives=tmp_path / "out.kin0"), samples)
    pairs = pd.read_table(tmp_path / "out.kin0").query("KINSHIP >= 0.0442")
    assert len(pairs) > 10 and group.nunique() > 1
    assert group[pairs.iloc[:, 1]].tolist() == group[pairs.iloc[:, 3]].tolist()
