"""A small population with a few traits, written as the files that users bring."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import to_bed

SAMPLES, MARKERS, CANDIDATES = 200, 240, 30


@dataclass(frozen=True)
class Herd:
    """`calls` is (samples, markers), with NaN for missing. The last `CANDIDATES` samples have no phenotypes."""

    bed: Path
    table: Path
    calls: np.ndarray
    markers: pd.DataFrame
    phenotypes: pd.DataFrame
    true_values: np.ndarray

    @property
    def ids(self):
        return self.phenotypes["id"].to_numpy()


def write_bed(path, calls, ids, markers):
    labels = {name: markers[name].to_numpy() for name in markers}
    to_bed(path, np.ascontiguousarray(calls), {"iid": list(ids), "fid": list(ids), **labels})
    return path


def draw_calls(random, samples, markers=MARKERS):
    return random.binomial(2, np.linspace(0.1, 0.6, markers), (samples, markers)).astype(float)


def make_herd(folder):
    random = np.random.default_rng(7)
    calls = draw_calls(random, SAMPLES)
    genetic = calls[:, 5::20] @ random.normal(size=MARKERS // 20)
    genetic = (genetic - genetic.mean()) / genetic.std()
    calls[random.random(calls.shape) < 0.02] = np.nan
    calls[:, 3] = 0
    sex, age = random.choice(["F", "M"], SAMPLES), random.normal(size=SAMPLES)
    phenotypes = pd.DataFrame(
        {
            "id": [f"{number:03}" for number in range(SAMPLES)],
            "milk": 20 + genetic + 3 * (sex == "M") + 0.6 * random.normal(size=SAMPLES),
            "fat": genetic + 0.6 * random.normal(size=SAMPLES),
            "sick": (genetic + age + 0.6 * random.normal(size=SAMPLES) > 0.4).astype(float),
            "sex": sex,
            "age": age,
            "family": [f"f{number // 8}" for number in range(SAMPLES)],
        }
    )
    phenotypes.loc[SAMPLES - CANDIDATES :, ["milk", "fat", "sick"]] = np.nan
    markers = pd.DataFrame(
        {
            "chromosome": [str(1 + number // 80) for number in range(MARKERS)],
            "sid": [f"rs{number}" for number in range(MARKERS)],
            "bp_position": 1000 * np.arange(1, MARKERS + 1),
            "allele_1": "A",
            "allele_2": "G",
        }
    )
    phenotypes.to_csv(folder / "traits.csv", index=False)
    bed = write_bed(folder / "herd.bed", calls, phenotypes["id"], markers)
    return Herd(bed, folder / "traits.csv", calls, markers, phenotypes, genetic)
