import shutil
import subprocess

import numpy as np
import pytest

from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.genotypes.source import as_dosages


@pytest.fixture(scope="session")
def calls():
    """All of a source's calls as floats, (variants, samples), with NaN for missing."""

    def whole(source):
        block = source.block(slice(None), slice(None))()
        assert block.dtype == (np.float32 if source.dosages else np.int8)
        assert source.dosages or block.min() >= -1
        return as_dosages(block)

    return whole


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("work")
    return lambda genotypes, **options: open_source(genotypes, work_dir, ThreadRunner(), **options)


@pytest.fixture
def write(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


@pytest.fixture
def vcf(write):
    """Write a VCF file from records whose fields are separated by spaces, without QUAL, FILTER and INFO."""

    def save(samples, *records, name="calls.vcf"):
        header = [
            "##fileformat=VCFv4.2",
            '##FORMAT=<ID=GT,Number=1,Type=String,Description="">',
            '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">',
            '##FORMAT=<ID=GP,Number=G,Type=Float,Description="">',
            "\t".join(f"#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT {samples}".split()),
        ]
        rows = ["\t".join([*record.split()[:5], ".", ".", ".", *record.split()[5:]]) for record in records]
        return write(name, "\n".join([*header, *rows, ""]))

    return save


@pytest.fixture
def plink(require, tmp_path):
    """Run PLINK, and return the prefix of what it wrote."""

    def run(*arguments, program="plink2"):
        require(shutil.which(program), f"{program} is not installed")
        command = [program, *map(str, arguments), "--threads", "1", "--memory", "700", "--out", tmp_path / "plink"]
        subprocess.run(command, check=True, capture_output=True)
        return tmp_path / "plink"

    return run
