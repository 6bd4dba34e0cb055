"""Cross-validations that are kept in benchmarks/.data, so that a finished one is not run again."""

import shutil
import warnings

import elpgv_dist as ed
from benchmarks.datasets import CACHE, REAL, SHARED
from elpgv_dist.runtime.fingerprints import fingerprint


def add_options(parser):
    parser.add_argument("--workers", type=int, help="by default one a core")
    parser.add_argument("--redo", action="store_true", help="discard kept results, as is needed when the code changes")


def real_inputs(name):
    """A real data set, as arguments of `cross_validate`."""
    real = REAL[name]
    files = {"genotypes": SHARED / real.genotypes, "phenotypes": SHARED / real.phenotypes}
    return files | {"id": real.id, "traits": real.traits.split()} | real.options


def simulated_inputs(*genotypes, **settings):
    """Simulated traits, as arguments of `cross_validate`."""
    made = ed.simulate(*genotypes, **settings)
    return {"genotypes": made.genotypes, "phenotypes": made.phenotypes, "traits": made.traits}


def kept_cv(name, inputs, options, **settings):
    """The result of a cross-validation. One that was interrupted resumes."""
    folder = CACHE / "cv" / f"{name}-{fingerprint(inputs['traits'], settings)[:12]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    if options.redo:
        shutil.rmtree(folder, ignore_errors=True)
    if (folder / "summary.json").exists():
        return ed.load(folder)
    with warnings.catch_warnings(action="ignore", category=ed.ConvergenceWarning):
        return ed.cross_validate(**inputs, **settings, out=folder, overwrite=True, workers=options.workers)


def mean_r(cv):
    """Traits by methods: r, averaged over the splits."""
    return cv.metrics.pivot_table("r", "trait", "method", sort=False)
