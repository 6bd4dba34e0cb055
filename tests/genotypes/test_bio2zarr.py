"""Stores from bio2zarr 0.1.7, which writes every chunk, and from 0.2.1, which leaves out those that are all zero."""

import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import elpgv_dist as ed
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.genotypes.store import write_store

pytestmark = pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")

HEADER = """##fileformat=VCFv4.2
##contig=<ID=1>
##FORMAT=<ID=GT,Number=1,Type=String,Description="">
"""
COUNTS = np.random.default_rng(0).choice([0, 1, 2, np.nan], (8, 6))
COUNTS[:4, :3], COUNTS[4:, :3], COUNTS[7, 5] = 0, 1, np.nan
CALLS = [
    f"1 {row + 1} m{row} A C GT " + " ".join({0: "0/0", 1: "0/1", 2: "1/1"}.get(n, "./.") for n in counts)
    for row, counts in enumerate(COUNTS)
]
DS = """##FORMAT=<ID=DS,Number=A,Type=Float,Description="">
##INFO=<ID=END,Number=1,Type=Integer,Description="">
"""
NAN = np.nan
# Records, and the values that they hold.
DOSAGES = {
    "no_dosages": [
        ("1 1 a A C GT:DS 0/0:. 0/1:. 1/1:. ./.:. 0/0 0/1", [0, 1, 2, NAN, 0, 1]),
        ("1 2 b A C,G GT 0/2 0/1 2/2 0/0 0/0 1/2", [0, 1, 0, 0, 0, 1], [1, 0, 2, 0, 0, 1]),
    ],
    "some_dosages": [
        ("1 1 a A C GT:DS 0/0:0.25 0/1 1/1:. ./.:0.5 ./.:. .:1.5", [0.25, 1, 2, 0.5, NAN, 1.5]),
        ("1 2 b A C GT 0/0 0/1 1/1 0/0 0/0 0/1", [0, 1, 2, 0, 0, 1]),
        ("1 3 c A C,G GT 0/2 0/1 2/2 0/0 0/0 1/2", [0, 1, 0, 0, 0, 1], [1, 0, 2, 0, 0, 1]),
        ("1 4 d A C GT:DS 0:0.25 1:0.75 1 0/1:0.75 1/1:2 0:0", [0.5, 1.5, 2, 0.75, 2, 0]),
        ("1 5 e A C GT:DS 1:1 0:0 1:0.75 1:1 0:0 0:0", [2, 0, 1.5, 2, 0, 0]),
    ],
    "gvcf": [
        ("1 1 a A C,<NON_REF> GT 0/0 0/1 1/1 0/2 ./. 0/0", [0, 1, 2, NAN, NAN, 0]),
        ("1 2 b A <NON_REF> GT 0/0 0/0 0/1 0/0 ./. 0/0", [0, 0, NAN, 0, NAN, 0]),
        ("1 13 c A <*>,G GT 0/0 0/2 2/2 0/1 0/0 0/0", [0, 1, 2, NAN, 0, 0]),
    ],
    "gvcf_dosages": [
        ("1 1 a A C,G,<*> GT:DS 0/1:0.75,0.25 0/3 0/2 0/0 0/0 0/0", [0.75, NAN, 0, 0, 0, 0], [0.25, NAN, 1, 0, 0, 0]),
        ("1 2 b A <NON_REF> GT:DS 0/0:0.25 0/1:1 0/0 0/0 0/0 0/0", [0, NAN, 0, 0, 0, 0]),
    ],
}
VCFS = {name: (DS, [record for record, *_ in sites]) for name, sites in DOSAGES.items()}
VCFS |= {"calls": ("", CALLS), "one_dosage": (DS, ["1 7 a A C,G GT:DS 0/1:1 0/2:1 0/0:0 0/0:0 0/0:0 0/0:0"])}
CONVERT = """
import pathlib, sys
from bio2zarr import vcf

for file in pathlib.Path(sys.argv[1]).glob("*.vcf"):
    out = pathlib.Path(sys.argv[2], file.stem + ".vcz")
    vcf.convert([file], out, variants_chunk_size=4, samples_chunk_size=3, worker_processes=0)
"""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bio2zarr")
    for name, (declared, records) in VCFS.items():
        fields = [record.split() for record in records]
        rows = [[*each[:5], ".", ".", "END=9" if each[4] == "<NON_REF>" else ".", *each[5:]] for each in fields]
        columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *"abcdef"]
        (folder / f"{name}.vcf").write_text(HEADER + declared + "".join("\t".join(r) + "\n" for r in [columns, *rows]))
    return folder


@pytest.fixture(scope="module")
def python(folder, require):
    """bio2zarr 0.2.1 needs Zarr 3, which sgkit can't be installed with."""
    python, uv = folder / "venv/bin/python", [sys.executable, "-m", "uv"]
    run(*uv, "venv", "--python", sys.executable, folder / "venv")
    install = [*uv, "pip", "install", "--python", python, "bio2zarr[vcf]==0.2.1", "zarr>=3.1,<3.2"]
    installed = subprocess.run(install, capture_output=True, text=True)
    require(installed.returncode == 0, f"bio2zarr 0.2.1 could not be installed: {installed.stderr}")
    return python


def converted(python, folder, name):
    (folder / name).mkdir()
    run(python, "-c", CONVERT, folder, folder / name)
    return folder / name


@pytest.fixture(scope="module")
def old(folder):
    return converted(sys.executable, folder, "old")


@pytest.fixture(scope="module")
def new(folder, python):
    return converted(python, folder, "new")


def loaded(store, **options):
    return xr.open_zarr(store, consolidated=False, concat_characters=False, **options)


@pytest.mark.parametrize("version", ["old", "new"])
@pytest.mark.parametrize(
    "opened", [str, ed.open_genotypes, lambda s: ed.open_genotypes(s).load(), loaded, lambda s: loaded(s, chunks=None)]
)
def test_a_store_reads_as_its_vcf(request, folder, read, calls, version, opened):
    source = read(opened(request.getfixturevalue(version) / "calls.vcz"))
    assert_array_equal(calls(source), COUNTS)
    assert source.variants.equals(read(folder / "calls.vcf").variants)


@pytest.mark.parametrize("version", ["old", "new"])
@pytest.mark.parametrize("name", DOSAGES)
def test_dosages_and_placeholders_read_as_in_the_vcf(request, folder, tmp_path, read, calls, version, name):
    store, vcf = request.getfixturevalue(version) / f"{name}.vcz", read(folder / f"{name}.vcf")
    write_store(read(store), tmp_path / "ours.zarr", ThreadRunner(1))
    for source in (vcf, read(store), read(ed.open_genotypes(store)), read(tmp_path / "ours.zarr")):
        assert_array_equal(calls(source), [values for _, *markers in DOSAGES[name] for values in markers])
        assert_frame_equal(source.variants, vcf.variants)
        assert (source.dosages, source.ploidy) == (vcf.dosages, 2)


def test_one_dosage_for_two_alleles_is_refused(new, read, calls):
    with pytest.raises(ed.InputError, match="at 1:7 needs one DS for each ALT"):
        calls(read(new / "one_dosage.vcz"))


def test_chunks_that_were_left_out_are_zeros(new, old, read, calls):
    assert not (new / "calls.vcz/call_genotype/0.0.0").exists()
    assert not (new / "calls.vcz/variant_contig/0").exists()
    ours, whole = ed.open_genotypes(new / "calls.vcz"), loaded(old / "calls.vcz")
    for name in ("call_genotype", "call_genotype_mask", "call_genotype_phased", "variant_contig"):
        assert_array_equal(ours[name], whole[name])
    part = loaded(new / "calls.vcz").isel(variants=[0, 2, 7], samples=slice(1, None))
    assert_array_equal(calls(read(part)), COUNTS[[0, 2, 7], 1:])


def test_arbitrary_values_that_are_already_in_memory_are_refused(new, old, read, calls):
    with pytest.raises(ed.InputError, match=r"arbitrary values.*open_genotypes"):
        read(loaded(new / "calls.vcz").load())
    assert_array_equal(calls(read(loaded(old / "calls.vcz").load())), COUNTS)


@pytest.mark.parametrize(
    ("version", "chunk"),
    [
        ("old", "call_genotype/0/0/0"),
        ("old", "variant_contig/1"),
        ("old", "sample_id/1"),
        ("new", "sample_id/1"),
        ("new", "variant_allele/1.0"),
        ("new", "call_genotype/1.1.0"),
    ],
)
def test_a_lost_chunk_is_damage(request, tmp_path, read, version, chunk):
    store = shutil.copytree(request.getfixturevalue(version) / "calls.vcz", tmp_path / "calls.vcz")
    dataset = loaded(store)
    (store / chunk).unlink()
    for opener in (lambda: read(store), lambda: ed.open_genotypes(store), lambda: read(dataset)):
        with pytest.raises(ed.InputError, match="lacks some of its chunks"):
            opener()


@pytest.mark.parametrize(("name", "axis"), [("call_DS", 2), ("call_genotype", 2), ("call_genotype", 0)])
def test_an_absurd_shape_is_not_filled_with_zeros(new, tmp_path, read, name, axis):
    file = shutil.copytree(new / "gvcf_dosages.vcz", tmp_path / "huge.vcz") / name / ".zarray"
    layout = json.loads(file.read_text())
    layout["shape"][axis] = 10**9
    file.write_text(json.dumps(layout))
    with pytest.raises(ed.InputError, match=r"more dosages a call|1,000,000,000"):
        read(tmp_path / "huge.vcz")


def test_a_cut_chunk_is_damage(new, tmp_path, read, calls):
    store = shutil.copytree(new / "calls.vcz", tmp_path / "calls.vcz")
    chunk = store / "call_genotype/1.1.0"
    chunk.write_bytes(chunk.read_bytes()[:-2])
    for given in (store, ed.open_genotypes(store), loaded(store)):
        with pytest.raises(ed.InputError, match=r"1\.1\.0 is cut short"):
            calls(read(given))


def test_zipped_stores_are_read_in_place(python, new, old, tmp_path, client, read, calls):
    theirs = tmp_path / "new.vcz.zip"
    run(python, "-m", "bio2zarr", "zipzarr", "--keep", new / "calls.vcz", theirs)
    with_folder = shutil.make_archive(tmp_path / "old.zarr", "zip", old, "calls.vcz")
    for archive in (theirs, with_folder):
        block = read(archive).block(slice(None), slice(None))
        assert len(pickle.dumps(block)) < 2000
        assert_array_equal(client.submit(block).result(), np.nan_to_num(COUNTS, nan=-1))
        assert_array_equal(calls(read(ed.open_genotypes(archive))), COUNTS)
    genotypes = ed.open_genotypes(theirs)["call_genotype"].data
    assert_array_equal(client.compute(genotypes).result(), loaded(old / "calls.vcz")["call_genotype"])
    assert_array_equal(calls(read(loaded(str(theirs)))), COUNTS)
    theirs.write_bytes(theirs.read_bytes()[:-100])
    with pytest.raises(ed.InputError, match="damaged or incomplete"):
        read(theirs)


def test_zarr_3_reads_our_store(python, tmp_path):
    ed.convert(array_source([[0, 1], [2, 0]]), tmp_path / "ours.zarr", workers=1)
    script = (
        "import sys, zarr; g = zarr.open(sys.argv[1]); print(g['call_genotype'][:].sum(2).tolist(), *g['sample_id'][:])"
    )
    assert run(python, "-c", script, tmp_path / "ours.zarr") == "[[0, 1], [2, 0]] S0 S1\n"
