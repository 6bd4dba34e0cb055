"""The real and simulated data sets, and their copies in each peer's format, which are made once and kept."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import create_bed

import elpgv_dist as ed
from benchmarks.harness import ROOT
from elpgv_dist.clusters.opening import open_runner
from elpgv_dist.genotypes.opening import open_source
from elpgv_dist.genotypes.source import spans
from elpgv_dist.runtime.files import atomic

CACHE = ROOT / "benchmarks" / ".data"
SHARED = Path(os.environ.get("ELPGV_SHARED", ROOT.parent / "shared")) / "data"
PAPER_METHODS = ("gblup", "bayesa", "bayesb", "bayescpi")


@dataclass(frozen=True)
class Real:
    """A real data set, with the options of `cross_validate` that it needs. Timings use its first trait."""

    genotypes: str
    phenotypes: str
    id: str
    traits: str
    options: dict = field(default_factory=dict)


REAL = {
    "wheat": Real("wheat/wheat_geno.csv", "wheat/wheat_pheno.csv", "line", "yield_1 yield_2 yield_3 yield_4"),
    "mice": Real(
        "mice/mice.bed",
        "mice/mice_pheno.csv",
        "SUBJECT.NAME",
        "Biochem.HDL Biochem.ALP Obesity.EndNormalBW",
        {"factors": ["GENDER"]},
    ),
    "pine": Real("pine/pine_geno.csv", "pine/pine_pheno.csv", "Genotype", "DBH_Adj", {"missing": ["-9"]}),
    "maize": Real("maize282/mdp_genotype_test.hmp.txt", "maize282/mdp_traits.txt", "Taxa", "EarHT dpoll EarDia"),
    "potato-panel": Real(
        "potato/TableS1.csv",
        "potato/TableS2.csv",
        "Name",
        "total_yield chip_color tuber_eye_depth tuber_shape tuber_size tuber_length tuber_width sucrose "
        "log10_glucose log10_fructose malic_acid vine_maturity_95d vine_maturity_120d",
    ),
    "potato-trials": Real("potato/geno2.csv", "potato/pheno2.csv", "id", "Yield.Mg.ha", {"factors": ["env"]}),
    "sheep": Real(
        "sheep_horns/sheep_reduced.raw",
        "sheep_horns/sheep_phenotypes.txt",
        "IID",
        "pheno_2",
        {"case": "2", "control": "1", "ignore": ["Horn_Type (Tracy)"]},
    ),
    "soynam": Real(
        "soynam/soynam_geno.csv.gz",
        "soynam/soynam_pheno_lines.csv",
        "strain",
        "yield height R8 lodging protein oil size",
        {"factors": ["environ"], "random": ["environ:set"]},
    ),
}
# Samples, markers, and further options of `simulate`.
SIMULATED = {
    "cattle": (5024, 42_500, {}),
    "square": (20_000, 20_000, {}),
    "dosages": (2000, 8000, {"dosages": True}),
    "untuned": (11_003, 3301, {"missing_rate": 0.02, "family_size": 3}),
}


@dataclass(frozen=True)
class Prepared:
    """A store and a table, with one row a genotyped sample, in the store's order.

    `y` is the phenotype, `train` the same with every tenth sample hidden, and `case` marks its upper third.
    """

    folder: Path

    @property
    def store(self):
        return self.folder / "genotypes.zarr"

    @property
    def table(self):
        return self.folder / "traits.csv"

    def traits(self):
        return pd.read_csv(self.table, dtype={"sample": str}, index_col="sample")

    def held_out(self):
        traits = self.traits()
        return traits[traits["y"].notna() & traits["train"].isna()]

    def accuracy(self, predictions, truth="y"):
        """The correlation in the hidden samples, of a Series by sample ID or of an array in the store's order."""
        if not isinstance(predictions, pd.Series):
            predictions = pd.Series(predictions, self.traits().index)
        return float(self.held_out()[truth].corr(predictions))

    def source(self):
        with open_runner(workers=1) as runner:
            return open_source(self.store, self.folder, runner)

    def _blocks(self):
        """Runs of markers, as (markers, samples) floats with NaN for a missing call."""
        source = self.source()
        for markers in spans(len(source.variants), source.chunks[0]):
            values = source.block(markers, slice(0, len(source.samples)))().astype(np.float32)
            values[values < 0] = np.nan
            yield values

    def matrix(self):
        """A file of centred float32 genotypes, marker after marker. A missing call takes its marker's mean."""
        path = self.folder / "centred.f32"
        if not path.exists():
            with atomic(path) as draft, draft.open("wb") as file:
                for values in self._blocks():
                    np.nan_to_num(values - np.nanmean(values, axis=1, keepdims=True), copy=False).tofile(file)
        return path

    def bed(self):
        """The prefix of PLINK files, beside which `.pheno` holds the `train` column."""
        prefix = self.folder / "in"
        if not prefix.with_suffix(".pheno").exists():
            source = self.source()
            names = {"sid": "id", "chromosome": "contig", "bp_position": "position", "allele_1": "alt"}
            labels = {name: source.variants[own].to_numpy() for name, own in (names | {"allele_2": "ref"}).items()}
            labels |= {"fid": source.samples, "iid": source.samples}
            with create_bed(prefix.with_suffix(".bed"), len(source.samples), len(source.variants), labels) as bed:
                for values in self._blocks():
                    for calls in values:
                        bed.write(calls)
            table = pd.DataFrame({"FID": source.samples, "IID": source.samples, "train": self.traits()["train"]})
            with atomic(prefix.with_suffix(".pheno")) as draft:
                table.to_csv(draft, sep=" ", index=False, na_rep="NA")
        return prefix

    def write_table(self, traits):
        traits["train"] = traits["y"].mask(np.random.default_rng(0).permutation(len(traits)) % 10 == 0)
        traits["case"] = (traits["y"] > traits["y"].quantile(2 / 3)).astype("Int64").mask(traits["y"].isna())
        with atomic(self.table) as draft:
            traits.to_csv(draft, index_label="sample", na_rep="NA")


def simulated(samples, markers, **options):
    """A simulated population, with a trait of 100 QTL and a heritability of 0.5, and its `true_value`."""
    data = Prepared(CACHE / "-".join([f"{samples}x{markers}", *(f"{k}={v}" for k, v in options.items())]))
    if not data.table.exists():
        made = ed.simulate(samples=samples, variants=markers, out=data.folder, overwrite=True, **options)
        columns = {"y": made.phenotypes["trait"], "true_value": made.true_values["trait"]}
        data.write_table(pd.DataFrame(columns).set_axis(made.phenotypes["sample"]))
    return data


def prepared(name, scale=1.0):
    """A data set by name. A real trait becomes each sample's mean, less the means of its factors' levels."""
    if name in SIMULATED:
        samples, markers, options = SIMULATED[name]
        return simulated(round(samples * scale), round(markers * scale), **options)
    data, real = Prepared(CACHE / name), REAL[name]
    if not data.table.exists():
        data.folder.mkdir(parents=True, exist_ok=True)
        ed.convert(SHARED / real.genotypes, data.store, missing=real.options.get("missing", ()), overwrite=True)
        records = pd.read_csv(SHARED / real.phenotypes, dtype={real.id: str})
        values = records[real.traits.split()[0]]
        for factor in real.options.get("factors", ()):
            values = values - values.groupby(records[factor]).transform("mean")
        data.write_table(values.groupby(records[real.id]).mean().reindex(data.source().samples).to_frame("y"))
    return data


def read_predictions(folder):
    """The predictions of `fit` or `predict`, by sample ID."""
    return pd.read_csv(folder / "predictions.csv", dtype={"sample": str}, index_col="sample")
