"""Store one of everything with the installed version, as VERSION.zip beside this file."""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import elpgv_dist as ed


def store_everything():
    table = ed.simulate(samples=80, variants=60, qtl=5, h2=0.8, seed=1, out="herd").phenotypes
    table = pd.DataFrame({"sample": table["sample"], "milk": table["trait"], "age": table.index % 7})
    table["sick"] = 1 * (table["milk"] > table["milk"].median())
    table[:70].to_csv("traits.csv", index=False)
    inputs = "herd/genotypes.zarr", "traits.csv"
    ed.fit(*inputs, traits=["milk", "sick"], covariates=["age"], iterations=100, out="fit")
    ed.cross_validate(*inputs, traits=["milk"], methods=["gblup", "rkhs"], out="cv")
    ed.kinship(inputs[0], out="kinship.zarr")
    for unread in [*Path().glob("*/report.html"), *Path().glob("*/elpgv.log")]:
        unread.unlink()


if __name__ == "__main__":
    archive = Path(__file__).resolve().parent / ed.__version__
    with TemporaryDirectory() as folder, chdir(folder):
        store_everything()
        shutil.make_archive(str(archive), "zip")
