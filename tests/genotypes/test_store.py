import json
import pickle
import stat

import numpy as np
import pytest
import xarray as xr
from bed_reader import to_bed
from numpy.testing import assert_array_equal

from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.commands.convert import convert, open_genotypes
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes import store, views
from elpgv_dist.genotypes.arrays import array_source
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.genotypes.views import subset

VALUES = np.random.default_rng(0).choice([0, 1, 2, np.nan], (37, 21))


@pytest.fixture
def bed(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "CHUNKS", (16, 10))
    to_bed(tmp_path / "in.bed", VALUES.T, {"fid": [f"F{n % 3}" for n in range(21)], "chromosome": ["2"] * 37})
    return tmp_path / "in.bed"


@pytest.fixture
def converted(bed):
    convert(bed, bed.with_suffix(".zarr"))
    return bed.with_suffix(".zarr")


@pytest.mark.parametrize(("values", "ploidy"), [(VALUES, 2), (VALUES * 0.7, 2), (VALUES * 2, 4), (VALUES // 2, 1)])
def test_a_store_gives_back_what_was_written(tmp_path, read, calls, values, ploidy):
    source = array_source(values, ploidy=ploidy)
    store.write_store(source, tmp_path / "out.zarr", ThreadRunner())
    for stored in (read(tmp_path / "out.zarr"), read(store.load_store(tmp_path / "out.zarr"))):
        assert_array_equal(calls(stored), values.astype(np.float32))
        assert stored.variants.equals(source.variants)
        assert stored.ploidy == ploidy


def test_sgkit_computes_on_our_store(converted):
    import sgkit

    dataset = sgkit.load_dataset(converted)
    xr.testing.assert_identical(dataset, open_genotypes(converted))
    assert_array_equal(sgkit.count_call_alleles(dataset)["call_allele_count"][:, :, 1], np.nan_to_num(VALUES))
    assert_array_equal(dataset["call_genotype_mask"][:, :, 0], np.isnan(VALUES))
    assert list(dataset["sample_family_id"].values[:3]) == ["F0", "F1", "F2"]
    assert stat.S_IMODE(converted.stat().st_mode) == 0o700


def test_we_open_sgkits_datasets_and_stores(tmp_path, read, calls):
    import sgkit

    dataset = sgkit.simulate_genotype_call_dataset(12, 7, n_contig=2, missing_pct=0.1, seed=1)
    genotypes = dataset["call_genotype"].values
    expected = np.where((genotypes < 0).any(axis=2), np.nan, genotypes.sum(axis=2))
    sgkit.save_dataset(dataset, tmp_path / "sgkit.zarr")
    assert_array_equal(calls(read(dataset)), expected)
    assert_array_equal(calls(read(tmp_path / "sgkit.zarr")), expected)
    part = sgkit.load_dataset(tmp_path / "sgkit.zarr").isel(variants=[1, 5, 6], samples=slice(2, None))
    assert_array_equal(calls(read(part)), expected[[1, 5, 6], 2:])


def test_we_open_bio2zarrs_stores(bed, vcf, read, calls, tmp_path):
    from bio2zarr import plink
    from bio2zarr import vcf as vcf2zarr

    plink.convert(bed.with_suffix(""), tmp_path / "bed.vcz", worker_processes=0)
    assert_array_equal(calls(read(tmp_path / "bed.vcz")), VALUES)
    path = vcf("a b c", "1 5 . A C,T GT 0/1 2|2 1/2", "1 9 x G A GT 1 0/1 ./1")
    path.write_text(path.read_text().replace("#CHROM", "##contig=<ID=1>\n#CHROM"))
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "Type=Float" not in line))
    vcf2zarr.convert([path], tmp_path / "vcf.vcz", worker_processes=0)
    assert_array_equal(calls(read(tmp_path / "vcf.vcz")), calls(read(path)))
    assert read(tmp_path / "vcf.vcz").variants.equals(read(path).variants)


def test_subsets_read_across_tiles(bed, read, calls, monkeypatch):
    monkeypatch.setattr(views, "TILE", (8, 4))
    markers, rows = [0, 3, 9, 10, 36], [1, 2, 7, 20]
    part = subset(read(bed), variants=markers, samples=rows)
    assert_array_equal(calls(part), VALUES[np.ix_(markers, rows)])
    assert part.fingerprint != subset(read(bed), variants=markers).fingerprint


def test_a_block_carries_no_genotypes(data, read):
    for name in ("example.bed", "example.pgen", "example.bcf"):
        assert len(pickle.dumps(read(data / "kg1000" / name).block(slice(0, 1024), slice(None)))) < 10_000


def test_workers_read_files_and_persisted_datasets(client, bed, write, tmp_path, read, calls):
    table = write("in.csv", "line,p,q\na,0,2\nb,1,NA\n")
    with client.as_current():
        convert(table, tmp_path / "table.zarr")
        persisted = client.persist(open_genotypes(bed, work_dir=tmp_path / "work").isel(samples=slice(3, None)))
        with open_runner() as runner:
            store.write_store(open_source(persisted, tmp_path, runner), tmp_path / "out.zarr", runner)
    assert_array_equal(calls(read(tmp_path / "table.zarr")), [[0, 1], [2, np.nan]])
    assert_array_equal(calls(read(tmp_path / "out.zarr")), VALUES[:, 3:])


def test_only_a_store_is_replaced_and_only_on_request(bed, converted):
    with pytest.raises(InputError, match="--overwrite"):
        convert(bed, converted)
    with pytest.raises(InputError, match="replace the input"):
        convert(converted, converted, overwrite=True)
    with pytest.raises(InputError, match="not a Zarr store"):
        convert(bed, bed.parent, overwrite=True)
    assert convert(bed, converted, overwrite=True)["samples"] == 21


def test_a_truncated_bed_leaves_no_output(bed):
    bed.write_bytes(bed.read_bytes()[:-1])
    with pytest.raises(InputError, match="truncated"):
        convert(bed, bed.with_suffix(".zarr"))
    assert sorted(file.name for file in bed.parent.iterdir()) == ["in.bed", "in.bim", "in.fam"]


def test_stores_that_we_cannot_read_are_named(converted, read):
    (converted / "call_genotype/0.0.0").unlink()
    for opener in (read, open_genotypes):
        with pytest.raises(InputError, match="lacks some of its chunks"):
            opener(converted)
    metadata = converted / "sample_id/.zarray"
    metadata.write_text(metadata.read_text().replace("vlen-utf8", "pickle"))
    with pytest.raises(InputError, match="pickled"):
        read(converted)
    (converted / "zarr.json").write_text(json.dumps({"zarr_format": 3, "node_type": "group"}))
    with pytest.raises(InputError, match="format 3"):
        read(converted)
