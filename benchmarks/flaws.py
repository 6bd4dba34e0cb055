"""Default runs on data with ordinary flaws, beside what the same data give without the flaw or without the remedy."""

import warnings

import numpy as np
import pandas as pd

import elpgv_dist as ed
from benchmarks.datasets import SHARED
from benchmarks.harness import name_parser, print_header, print_row, run_each
from elpgv_dist.genotypes.arrays import array_source

MICE, WEIGHT = SHARED / "mice/mice.bed", "Obesity.EndNormalBW"
POTATO = SHARED / "potato/geno2.csv"


def mice_records():
    table = pd.read_csv(SHARED / "mice/mice_pheno.csv").rename(columns={"SUBJECT.NAME": "sample"})
    return table[["sample", "GENDER", "cage", WEIGHT]]


def unrelated(random, samples, markers=2000):
    return random.binomial(2, random.uniform(0.1, 0.5, (markers, 1)), (markers, samples)).astype(np.int8)


def cv_of(calls, y, **options):
    source = array_source(calls)
    return ed.cross_validate(source, pd.DataFrame({"sample": source.samples, "y": y}), **options)


def mean_of(cv, method="ensemble"):
    return cv.metrics[cv.metrics["method"] == method].select_dtypes("number").mean()


def typo(options):
    clean = mice_records()
    typed = clean.assign(**{WEIGHT: clean[WEIGHT].mask(clean.index == 7, 10 * clean[WEIGHT])})
    model = {"traits": [WEIGHT], "factors": ["GENDER"]} | options

    def top(table, **more):
        return set(ed.fit(MICE, table, **model, **more).predictions.nlargest(50, "gebv")["sample"])

    right = top(clean)
    print_header("One mouse's weight times 10", "Of the top 50, unchanged")
    print_row("default", len(top(typed) & right))
    print_row("no typo, another seed", len(top(clean, seed=2) & right))
    print_row("--keep-outliers", len(top(typed, keep_outliers=True) & right))


def skew(_):
    print_header("Log-normal trait on the mice", "Records set aside", "r with the truth", "With --keep-outliers")
    made = ed.simulate(MICE, qtl=100, replicates=10)
    hidden = np.arange(len(made.phenotypes)) % 5 == 0
    for spread in (0.5, 1, 1.5):
        table = made.phenotypes[~hidden].assign(
            **{name: np.exp(spread * made.phenotypes[name]) for name in made.traits}
        )
        fits = [
            ed.fit(MICE, table, traits=made.traits, methods=["gblup"], keep_outliers=keep) for keep in (False, True)
        ]
        values = [fit.predictions.pivot(index="sample", columns="trait", values="gebv") for fit in fits]
        truth = made.true_values.set_index("sample")[hidden]
        aside = int((fits[0].flagged["action"] == "set aside").sum())
        print_row(f"SD of the log {spread}", aside, *(own.corrwith(truth).mean() for own in values))


def batches(options):
    random = np.random.default_rng(1)
    calls, batch = unrelated(random, 1000), np.arange(1000) % 4
    calls[(random.random((len(calls), 4)) < [0, 0.2, 0.2, 0.4])[:, batch]] = -1
    cv = cv_of(calls, random.normal(np.array([0, 2, -1, 1])[batch]), **options)
    r = cv.comparison.set_index("method")["mean"]
    print_header("Random calls; four batches differ in mean and gaps", "Batches reported", *r.index)
    print_row("r", cv.summary["flagged"]["genotyping batch"], *r)


def duplicates(options):
    random = np.random.default_rng(1)
    calls, twice = unrelated(random, 600), np.r_[:600, :200]
    genetic = random.normal(size=100) @ calls[:100]
    real = random.normal(genetic, genetic.std())
    print_header("200 of 600 samples entered twice", "r", "h2")
    for name, y, rows in (
        ("noise", random.normal(size=600), twice),
        ("h2 0.5", real, twice),
        ("once", real, twice[:600]),
    ):
        cv = cv_of(calls[:, rows], y[rows], **options)
        print_row(name, mean_of(cv)["r"], cv.summary["traits"]["y"]["h2"])


def populations(options):
    random, population = np.random.default_rng(1), np.arange(1200) % 3
    frequencies = np.clip(random.uniform(0.2, 0.8, (2000, 1)) + random.normal(0, 0.1, (2000, 3)), 0.01, 0.99)
    calls, y = random.binomial(2, frequencies[:, population]), random.normal(0.7 * population)
    print_header("Populations that differ for no genetic reason", "r", "r_within", "AUC")
    for name, trait in ("continuous", y), ("disease", 1 * (y > 1)):
        for pcs in (0, 2):
            found = mean_of(cv_of(calls, trait, pcs=pcs, **options))
            print_row(f"{name}, --pcs {pcs}", found["r"], found["r_within"], found.get("auc_genetic"))


def cages(_):
    made, random = ed.simulate(MICE, qtl=1000, h2=0.4, effects="normal", replicates=10), np.random.default_rng(1)
    table = made.phenotypes.merge(mice_records()[["sample", "cage"]], on="sample")
    cage = pd.factorize(table["cage"])[0]
    without = table.melt("sample", made.traits, "trait", "without")
    table[made.traits] += random.normal(0, 0.6, (cage.max() + 1, len(made.traits)))[cage]
    print_header("Ten traits with cage effects, tested in new cages", "r", "Slope", "r with phenotypes that lack them")
    for name, model in ("--random cage", {"random": ["cage"]}), ("no cage", {}):
        cv = ed.cross_validate(MICE, table, traits=made.traits, group="cage", methods=["gblup"], **model)
        splits = cv.out_of_fold.merge(without).groupby(["trait", "split"])
        true_r = np.mean([rows["gblup"].corr(rows["without"]) for _, rows in splits])
        print_row(name, *mean_of(cv, "gblup")[["r", "slope"]], true_r)


def forward(options):
    def with_year(file, trial):
        return pd.read_csv(SHARED / file).assign(year=lambda plots: plots[trial].str[-4:])

    potato, soynam = with_year("potato/pheno2.csv", "env"), with_year("soynam/soynam_pheno_lines.csv", "environ")
    made, random = ed.simulate(POTATO, qtl=500, effects="normal", replicates=20), np.random.default_rng(1)
    # The phenotypes of `made` stand for the clones' own values. Plots add about as much noise as the real ones have.
    design = (
        potato[["id", "env", "year"]].merge(made.phenotypes, left_on="id", right_on="sample").drop(columns="sample")
    )
    design[made.traits] += random.normal(0, 1.2, design[made.traits].shape)
    quick, soy = {"methods": ["gblup", "rkhs"]}, SHARED / "soynam/soynam_geno.csv.gz"
    maize = SHARED / "maize_drops/drops_geno.csv.gz", SHARED / "maize_drops/drops_plots.csv"
    runs = {
        "potato": (POTATO, potato, ["Yield.Mg.ha"], "env", options),
        "potato's design, 20 simulated traits": (POTATO, design, made.traits, "env", quick),
        "soynam, families 2 to 11": (
            soy,
            soynam[soynam["family"] < 12],
            ["yield"],
            "environ",
            quick | {"ignore": "all"},
        ),
        "maize": (*maize, ["grain.yield"], "Experiment", quick | {"id": "Variety_ID"}),
    }
    print_header("Forward by year, tested samples: r", "ensemble", "gebv", "own_mean")
    for name, (genotypes, table, traits, trial, more) in runs.items():
        cv = ed.cross_validate(genotypes, table, traits=traits, factors=[trial], forward="year", **more)
        r = cv.metrics[cv.metrics["cohort"] == "already_tested"].groupby("method")["r"].mean()
        print_row(name, *r[["ensemble", "gebv", "own_mean"]])


def main():
    runs = {run.__name__: run for run in (typo, skew, batches, duplicates, populations, cages, forward)}
    parser = name_parser(__doc__, runs)
    parser.add_argument("--iterations", type=int, help="sweeps; by default, until each chain is stable")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ed.ConvergenceWarning)
    run_each(options.names, lambda name: runs[name]({"iterations": options.iterations}))


if __name__ == "__main__":
    main()
