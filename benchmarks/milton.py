"""Reproduce tables 1 and 2 of Milton et al. (2015), with sensitivity and specificity, as Markdown.

    python benchmarks/milton.py [--data-sets 1000] [--seed 1] [--max-markers 1000] [--true-heritability]

Markers are ranked and scored by the code behind `allele_score`. As in the paper, and unlike `allele_score`, the
number of markers is chosen on the samples that then measure the accuracy.
"""

import argparse
import itertools
import time
from collections import defaultdict

import numpy as np
from threadpoolctl import threadpool_limits

from elpgv_dist.columns import Adjusted
from elpgv_dist.engine.blocks import Dosages
from elpgv_dist.methods.ranking import Regressions
from elpgv_dist.methods.score_curves import Piece, accuracy, fit_slopes, marker_effects

SAMPLES = MARKERS = 1000
FOLDS = 10
CAUSAL, HERITABILITY = (5, 10, 30), (0.2, 0.4, 0.6)
CELLS = list(itertools.product(CAUSAL, HERITABILITY))
GS, ENS, CV, CV_MAXIMA = "GS", "ENS GS", "CV, as stated", "CV, each fold's best"

# Median (quartiles), for h2 of 0.2, 0.4 and 0.6, as printed.
PUBLISHED = {
    "markers": {
        (5, "GS"): ("5 (5, 6)", "5 (5, 5)", "5 (5, 5)"),
        (5, "ENS GS"): ("8 (6, 11)", "8 (7, 10)", "8 (7, 9)"),
        (5, "CV"): ("5 (5, 6)", "5 (5, 5)", "5 (5, 5)"),
        (10, "GS"): ("9 (7, 11)", "10 (9, 10)", "10 (10, 10)"),
        (10, "ENS GS"): ("14 (10, 21)", "15 (13, 19)", "16 (14, 19)"),
        (10, "CV"): ("9 (7, 10)", "10 (9, 10)", "10 (10, 10)"),
        (30, "GS"): ("17 (8, 29)", "23 (16, 29)", "24 (20, 29)"),
        (30, "ENS GS"): ("30 (11, 48)", "37 (30, 49)", "40 (34, 49)"),
        (30, "CV"): ("15 (9, 24)", "21 (16, 26)", "23 (20, 27)"),
    },
    "r": {
        (5, "GS"): ("0.41 (0.33, 0.39)", "0.54 (0.49, 0.59)", "0.60 (0.56, 0.65)"),
        (5, "ENS GS"): ("0.39 (0.33, 0.44)", "0.51 (0.46, 0.56)", "0.58 (0.53, 0.62)"),
        (5, "CV"): ("0.40 (0.38, 0.42)", "0.53 (0.51, 0.54)", "0.60 (0.59, 0.62)"),
        (10, "GS"): ("0.37 (0.31, 0.42)", "0.52 (0.48, 0.57)", "0.60 (0.56, 0.65)"),
        (10, "ENS GS"): ("0.34 (0.28, 0.40)", "0.49 (0.44, 0.54)", "0.57 (0.52, 0.62)"),
        (10, "CV"): ("0.38 (0.35, 0.41)", "0.52 (0.50, 0.54)", "0.60 (0.58, 0.62)"),
        (30, "GS"): ("0.26 (0.21, 0.31)", "0.41 (0.35, 0.46)", "0.51 (0.46, 0.56)"),
        (30, "ENS GS"): ("0.22 (0.16, 0.28)", "0.38 (0.32, 0.44)", "0.48 (0.42, 0.53)"),
        (30, "CV"): ("0.26 (0.21, 0.31)", "0.44 (0.41, 0.47)", "0.53 (0.51, 0.56)"),
    },
}
TABLES = {
    "markers": ("Table 1: markers in the chosen model", ".0f"),
    "r": ("Table 2: correlation in the samples that chose the model", ".2f"),
    "true r": ("Correlation in new samples, from the simulated effects", ".2f"),
    "sensitivity": ("Sensitivity: the share of causal markers chosen", ".2f"),
    "specificity": ("Specificity: the share of other markers left out", ".3f"),
}


class Population:
    """One draw of independent markers. It serves one data set of each cell; the first fold is the single split."""

    def __init__(self, random):
        frequencies = random.uniform(0.05, 0.5, MARKERS)
        alleles = random.random((2, MARKERS, SAMPLES), np.float32) < frequencies[:, None].astype(np.float32)
        self.variances = 2 * frequencies * (1 - frequencies)
        self.block = Dosages(alleles.sum(axis=0, dtype=np.float32), 2 * frequencies, np.ones(MARKERS, bool))
        self.z = self.block.decode()
        self.held_out = [np.arange(SAMPLES) % FOLDS == fold for fold in range(FOLDS)]
        self.held_out_z = [np.ascontiguousarray(self.z[:, rows]) for rows in self.held_out]

    def rankings(self, traits, count):
        """For each trait, the ranking in each fold's training samples and then in all samples."""
        sets = [np.flatnonzero(~rows) for rows in self.held_out] + [np.arange(SAMPLES)]
        responses = [Adjusted(rows, y[rows], np.ones(len(rows))) for y in traits for rows in sets]
        sums = Regressions(responses, range(MARKERS))
        sums.add(self.block, slice(None), 0)
        return [[sums.ranking(len(sets) * t + k, count) for k in range(len(sets))] for t in range(len(traits))]

    def slopes(self, y, ranking, training):
        return fit_slopes([Piece(self.z, ranking.markers, y, training.astype(float))], np.sign(ranking.effects))

    def curve(self, y, ranking, slopes, fold, ensemble=False):
        values = y[self.held_out[fold]]
        piece = Piece(self.held_out_z[fold], ranking.markers, values, np.ones(len(values)))
        r = accuracy([piece], np.sign(ranking.effects), slopes, ensemble=ensemble)
        return np.pad(r, (0, MARKERS - len(r)), "edge")


def analyse(population, y, effects, residual, rankings):
    """Yield each method's name and figures for one data set."""

    def figures(r, count, ranking, slopes, ensemble=False):
        chosen = ranking.take(slice(count))
        fitted = marker_effects(np.sign(chosen.effects), slopes[:count], ensemble=ensemble)
        found, causal = np.count_nonzero(effects[chosen.markers]), np.count_nonzero(effects)
        scaled = fitted * population.variances[chosen.markers]
        spread = np.sqrt(scaled @ fitted * (effects**2 @ population.variances + residual))
        return {
            "markers": count,
            "r": r,
            "true r": scaled @ effects[chosen.markers] / spread,
            "sensitivity": found / causal,
            "specificity": 1 - (count - found) / (MARKERS - causal),
        }

    training = [~rows for rows in population.held_out] + [np.ones(SAMPLES, bool)]
    slopes = [population.slopes(y, ranking, rows) for ranking, rows in zip(rankings, training, strict=True)]
    curves = np.array([population.curve(y, rankings[fold], slopes[fold], fold) for fold in range(FOLDS)])
    ensembles, mean = population.curve(y, rankings[0], slopes[0], 0, ensemble=True), curves.mean(axis=0)
    yield GS, figures(curves[0].max(), curves[0].argmax() + 1, rankings[0], slopes[0])
    yield ENS, figures(ensembles.max(), ensembles.argmax() + 1, rankings[0], slopes[0], ensemble=True)
    yield CV, figures(mean.max(), mean.argmax() + 1, rankings[-1], slopes[-1])
    typical = round(np.median(curves.argmax(axis=1))) + 1
    yield CV_MAXIMA, figures(curves.max(axis=1).mean(), typical, rankings[-1], slopes[-1])


def run(data_sets, seed, max_markers, true_heritability):
    """Lists of figures, by (figure, causal markers, h2, method)."""
    results = defaultdict(list)
    residuals = [1 - h2 if true_heritability else 1 for _, h2 in CELLS]
    for number in range(data_sets):
        random = np.random.default_rng([seed, number])
        population = Population(random)
        effects = np.zeros((len(CELLS), MARKERS))
        for own, (count, h2) in zip(effects, CELLS, strict=True):
            causal = random.choice(MARKERS, count, replace=False)
            own[causal] = np.sqrt(h2 / count / population.variances[causal])
        noise = np.sqrt(residuals)[:, None] * random.normal(size=(len(CELLS), SAMPLES))
        traits = effects @ population.z + noise
        rankings = population.rankings(traits, max_markers)
        for cell, *case in zip(CELLS, traits, effects, residuals, rankings, strict=True):
            for method, figures in analyse(population, *case):
                for figure, value in figures.items():
                    results[figure, *cell, method].append(value)
    return results


def published(figure, count, method):
    return PUBLISHED[figure][count, method.partition(",")[0]]


def print_table(results, figure):
    title, style = TABLES[figure]
    sources = ["ours", "published"] if figure in PUBLISHED else ["ours"]
    header = ["Causal", "Method", *(f"h2 {h2}, {source}" for h2 in HERITABILITY for source in sources)]
    print(f"### {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for count, method in itertools.product(CAUSAL, (GS, ENS, CV, CV_MAXIMA)):
        cells = [str(count), method]
        for k, h2 in enumerate(HERITABILITY):
            median, low, high = np.percentile(results[figure, count, h2, method], [50, 25, 75])
            cells.append(f"{median:{style}} ({low:{style}}, {high:{style}})")
            cells += [published(figure, count, method)[k]] if figure in PUBLISHED else []
        print(f"| {' | '.join(cells)} |")
    print()


def largest_gap(results, method):
    """The furthest that a median r lies from table 2."""
    return max(
        abs(np.median(results["r", count, h2, method]) - float(published("r", count, method)[k].split()[0]))
        for count in CAUSAL
        for k, h2 in enumerate(HERITABILITY)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data-sets", type=int, default=1000, help="data sets a cell")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--max-markers", type=int, default=MARKERS, help="the most markers that a model may have")
    parser.add_argument("--true-heritability", action="store_true", help="a residual variance of 1 - h2, not of 1")
    options = parser.parse_args()
    with threadpool_limits(1):
        results = run(options.data_sets, options.seed, options.max_markers, options.true_heritability)
    for figure in TABLES:
        print_table(results, figure)
    gaps = "; ".join(f"{method} {largest_gap(results, method):.4f}" for method in (GS, ENS, CV, CV_MAXIMA))
    print(f"Largest gap to a median of table 2: {gaps}.")
    print(f"{options.data_sets:,} data sets a cell took {time.process_time():.0f} CPU seconds.")


if __name__ == "__main__":
    main()
