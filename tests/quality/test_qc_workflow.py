import json
import shutil
import subprocess

import numpy as np
import pytest
import zarr

import elpgv_dist as ed
from elpgv_dist.genotypes.arrays import array_source


def ids(store, name):
    return zarr.open_group(str(store), mode="r")[name][:].tolist()


def test_mice_keep_the_markers_that_plink_keeps(data, tmp_path, require):
    require(shutil.which("plink2"), "plink2 is not installed")
    bed = data / "mice" / "mice.bed"
    autosomal = [line.split()[1] for line in bed.with_suffix(".bim").read_text().splitlines() if line[0] != "X"]
    report = ed.qc(bed, tmp_path / "clean.zarr", maf=0.1, hwe=1e-4, extract=autosomal, workers=1)
    flags = "--autosome --maf 0.1 --hwe 1e-4 --nonfounders --write-snplist --threads 1 --memory 640"
    subprocess.run(
        ["plink2", "--bfile", bed.with_suffix(""), *flags.split()], cwd=tmp_path, check=True, stdout=subprocess.PIPE
    )
    assert ids(tmp_path / "clean.zarr", "variant_id") == (tmp_path / "plink2.snplist").read_text().split()
    assert min(report["markers"]["removed"][name] for name in ("hwe", "maf")) > 100


@pytest.mark.parametrize(
    ("file", "missing", "share"),
    [("soynam/soynam_geno.csv.gz", (), 0.99), ("pine/pine_geno.csv", "-9", 0.9), ("wheat/wheat_geno.csv", (), 1)],
)
def test_the_defaults_do_not_gut_real_sets(data, tmp_path, file, missing, share):
    report = ed.qc(data / file, tmp_path / "clean.zarr", missing=missing, workers=1)
    assert report["markers"]["kept"] >= share * report["markers"]["total"]
    assert report["samples"]["kept"] >= 0.998 * report["samples"]["total"]


def test_the_store_holds_what_passed_and_the_account(linked_calls, tmp_path):
    calls, out = linked_calls(300, 60), tmp_path / "clean"
    source = array_source(calls)
    report = ed.qc(source, out, maf=0.1, sample_call_rate=0.9, remove=source.samples[:5], workers=1)
    rows = 5 + np.flatnonzero((calls[:, 5:] >= 0).mean(axis=0) >= 0.9)
    markers = np.flatnonzero(source.variants["id"].isin(ids(out, "variant_id")))
    store = zarr.open_group(str(out), mode="r")
    assert ids(out, "sample_id") == source.samples[rows].tolist()
    np.testing.assert_array_equal(np.maximum(store["call_genotype"][:].sum(axis=2), -1), calls[np.ix_(markers, rows)])
    assert json.loads(store.attrs["elpgv_description"])["qc"] == report
    assert (report["markers"]["kept"], report["samples"]["total"]) == (len(markers), 55)
    assert [path.name for path in tmp_path.iterdir()] == ["clean"]


def test_controls_confine_the_test(linked_calls, tmp_path):
    source = array_source(linked_calls(50, 60))
    assert ed.qc(source, tmp_path / "a.zarr", hwe=0.01, controls=source.samples[:20], workers=1)["hwe"]["samples"] == 20
    with pytest.raises(ed.InputError, match="--controls names no sample"):
        ed.qc(source, tmp_path / "b.zarr", hwe=0.01, controls=["nobody"], workers=1)
    with pytest.raises(ed.InputError, match="give --hwe too"):
        ed.qc(source, tmp_path / "b.zarr", controls=source.samples[:20])


@pytest.mark.parametrize("workflow", [ed.qc, ed.kinship])
def test_nothing_is_replaced_unasked(linked_calls, tmp_path, workflow):
    source, out, notes = array_source(linked_calls(80, 40)), tmp_path / "out.zarr", tmp_path / "notes"
    workflow(source, out, workers=1)
    written = (out / ".zattrs").stat().st_mtime_ns
    workflow(source, out, workers=1)
    with pytest.raises(ed.InputError, match="other inputs or options"):
        workflow(source, out, maf=0.2, workers=1)
    with pytest.raises(ed.InputError, match="leaves no marker"):
        workflow(source, out, maf=0.5, hwe=1, marker_call_rate=1, overwrite=True, workers=1)
    with pytest.raises(ed.InputError, match="would replace the input"):
        workflow(out, out, overwrite=True)
    assert (out / ".zattrs").stat().st_mtime_ns == written
    workflow(source, out, maf=0.2, overwrite=True, workers=1)
    assert (out / ".zattrs").stat().st_mtime_ns > written
    notes.mkdir()
    (notes / "thesis.txt").touch()
    with pytest.raises(ed.InputError, match="not a Zarr store"):
        workflow(source, notes, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes", "out.zarr"]
