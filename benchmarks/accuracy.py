"""The accuracy of each method, the ensemble and gebv, by nested cross-validation with default settings.

The targets: on wheat the ensemble is 0.035 above the best of the paper's four methods, and on mice 0.012; on both,
gebv is at most 0.01 below GBLUP. The ensemble is at most 0.01 below its best member over a set's traits, and 0.03 on
any one. Its pooled slope is from 0.9 to 1.1 where there are 500 samples and r is 0.3 or more.
"""

from benchmarks.datasets import PAPER_METHODS, REAL
from benchmarks.harness import name_parser, print_header, print_row, run_each
from benchmarks.studies import add_options, kept_cv, mean_r, real_inputs, simulated_inputs

QTL = {"qtl5": 5, "qtl1000": 1000}
SIMULATION = {"samples": 1000, "variants": 5000, "h2": 0.5, "replicates": 3}
MIXES = ["ensemble", "gebv"]
MARGINS = ["Ensemble - best of the four", "Ensemble - best member", "gebv - gblup"]


def pooled_slope(rows):
    """The regression of held-out phenotypes on the ensemble, within splits. A liability has none."""
    if "case" in rows:
        return None
    values = rows[["ensemble", "phenotype_adjusted"]]
    x, y = (values - values.groupby(rows["split"]).transform("mean")).to_numpy().T
    return f"{x @ y / (x @ x):.2f}"


def figures(r):
    """Each method's r, and then the margins."""
    ensemble = r["ensemble"]
    margins = [ensemble - r.reindex(PAPER_METHODS).max(), ensemble - r.drop(MIXES).max(), r["gebv"] - r["gblup"]]
    return [*(f"{value:.3f}" for value in r), *(f"{value:+.3f}" for value in margins)]


def run(name, options):
    inputs = simulated_inputs(qtl=QTL[name], **SIMULATION) if name in QTL else real_inputs(name)
    inputs["traits"] = inputs["traits"][: options.traits]
    settings = {setting: getattr(options, setting) for setting in ("folds", "repeats", "methods", "iterations")}
    cv = kept_cv(name, inputs, options, **settings)
    table, title = mean_r(cv), f"{name}: held-out r, {options.folds} folds x {options.repeats}"
    print_header("Trait", "Samples", *table.columns, *MARGINS, "Pooled slope", title=title)
    for trait, rows in cv.out_of_fold.groupby("trait", sort=False):
        print_row(trait, rows["sample"].nunique(), *figures(table.loc[trait]), pooled_slope(rows))
    print_row("**mean**", None, *figures(table.mean()), None)
    weights = cv.weights.groupby("method")["weight"].mean()
    cells = [f"{weights[method]:.2f}" if method in weights else None for method in table.columns]
    print_row("mean weight", None, *cells, *[None] * (len(MARGINS) + 1))
    for warning in cv.summary["warnings"]:
        print(f"\nWarning: {warning}", flush=True)


def main():
    parser = name_parser(__doc__, [*REAL, *QTL])
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--traits", type=int, metavar="N", help="use only the first N traits of each set")
    parser.add_argument("--methods", metavar="A,B", help="other members than the default ones, gblup among them")
    parser.add_argument("--iterations", type=int, help="sweeps; by default, until each chain is stable")
    add_options(parser)
    options = parser.parse_args()
    run_each(options.names, lambda name: run(name, options))


if __name__ == "__main__":
    main()
