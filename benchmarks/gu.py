"""Reproduce the studies of Gu et al. (2024) that rest on the wheat genotypes, beside what the paper reports.

Of its tables 6 to 8, only the figures and claims that the paper's text repeats are given here.
"""

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks.datasets import PAPER_METHODS, REAL, SHARED
from benchmarks.harness import name_parser, print_header, print_row, run_each
from benchmarks.studies import add_options, kept_cv, mean_r, real_inputs, simulated_inputs

METHODS = [*PAPER_METHODS, "ensemble"]
WHEAT = SHARED / REAL["wheat"].genotypes
PUBLISHED_YIELD_1 = pd.Series([0.5251, 0.5231, 0.5080, 0.5215, 0.5273], METHODS)
SIZES = (100, 200, 300, 400, 500, 599)
COLUMNS = [*METHODS, "Ensemble's least gain", "Its greatest gain", "Methods that it beats at paired p < 0.05"]


def _cv(name, inputs, options, **settings):
    sweeps = {"iterations": options.sweeps, "burn_in": options.sweeps // 5}
    return kept_cv(f"gu-{name}", inputs, options, preset="gu2024", **sweeps, **settings)


def _gains(r):
    """The ensemble's least and greatest gain over a method."""
    gains = r["ensemble"] - r[list(PAPER_METHODS)]
    return gains.min(), gains.max()


def _cells(r):
    return [*(f"{value:.4f}" for value in r[METHODS]), *(f"{gain:+.4f}" for gain in _gains(r))]


def _print_result(label, r):
    """One row, from a table of r with a row for each split or data set."""
    tests = (stats.ttest_rel(r["ensemble"], r[method]) for method in PAPER_METHODS)
    print_row(label, *_cells(r.mean()), f"{sum(test.statistic > 0 and test.pvalue < 0.05 for test in tests)} of 4")


def wheat(options):
    cv = _cv("wheat", real_inputs("wheat"), options, test_fraction=0.1, repeats=options.splits)
    print_header("Trait", *COLUMNS, title=f"Wheat: {options.splits} splits 9:1, {options.sweeps:,} sweeps")
    print_row("yield_1, published", *_cells(PUBLISHED_YIELD_1), "4 of 4")
    for trait, rows in cv.metrics.groupby("trait"):
        _print_result(trait, rows.pivot_table("r", "split", "method"))
    gaps = mean_r(cv).loc["yield_1", METHODS] - PUBLISHED_YIELD_1
    print(
        f"\nOn yield_1, GBLUP is {gaps['gblup']:+.4f} from the paper's (target 0.04), and each method's difference to "
        f"it is within {(gaps - gaps['gblup']).abs().max():.4f} of the paper's (target 0.012). "
        "Published: the ensemble is above all four methods in every environment."
    )


def _simulated_r(options, qtl, h2, keep=None):
    inputs = simulated_inputs(WHEAT, qtl=qtl, h2=h2, replicates=options.data_sets)
    return mean_r(_cv(f"qtl{qtl}-h{h2}", inputs, options, test_fraction=0.2, repeats=1, keep=keep))


def _title(study, options):
    return f"{study}: {options.data_sets} data sets a row, split 4:1, {options.sweeps:,} sweeps"


def simulations(options):
    print_header("Trait", *COLUMNS, title=_title("Simulations", options))
    for qtl in (5, 1000):
        for h2 in (0.2, 0.5):
            _print_result(f"{qtl:,} QTL, h2 {h2}", _simulated_r(options, qtl, h2))
    print("\nPublished: the ensemble beats all four at p <= 0.001, and gains more over GBLUP with 5 QTL than 1,000.")


def sample_size(options):
    """The data sets of one size share their random lines, so that they can share batches."""
    lines = np.random.default_rng(0).permutation(pd.read_csv(WHEAT, usecols=["line"])["line"]).tolist()
    print_header("Samples", *COLUMNS, title=_title("Sample size, 5 QTL and h2 0.5", options))
    gains = []
    for size in SIZES:
        r = _simulated_r(options, 5, 0.5, lines[:size] if size < len(lines) else None)
        _print_result(size, r)
        gains.append(_gains(r.mean()))
    print_header("Correlation with sample size", "Ours", "Published")
    published = {"the least gain": "-0.08 (p 0.89)", "the greatest gain": "-0.58 (p 0.23)"}
    for (name, theirs), values in zip(published.items(), np.transpose(gains), strict=True):
        print_row(name, "{:.2f} (p {:.2f})".format(*stats.pearsonr(SIZES, values)), theirs)
    print("\nPublished: the ensemble is above all four methods at every size.")


STUDIES = {"wheat": wheat, "simulations": simulations, "sample-size": sample_size}


def main():
    parser = name_parser(__doc__, STUDIES)
    parser.add_argument("--splits", type=int, default=100, help="of each wheat trait")
    parser.add_argument("--data-sets", type=int, default=100, help="of each simulation")
    parser.add_argument("--sweeps", type=int, default=5000, help="of each chain; a fifth are burn-in")
    add_options(parser)
    options = parser.parse_args()
    run_each(options.names, lambda name: STUDIES[name](options))


if __name__ == "__main__":
    main()
