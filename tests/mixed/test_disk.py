"""GBLUP on shards keeps to the disk that it planned for."""

import numpy as np

from elpgv_dist.engine.shards import Shards
from elpgv_dist.mixed import matrix_free
from elpgv_dist.mixed.gblup import fit_gblup
from elpgv_dist.mixed.plan import SolverOptions, plan_gblup
from tests.methods.samplers import TOO_LITTLE_FOR_A_BATCH, column_of, plain_shape, problem_of, random_calls


def test_one_copy_of_the_genotypes_is_planned_and_kept_at_a_time(tmp_path, monkeypatch):
    problem, copies = problem_of(random_calls(100, 90), tmp_path, memory=TOO_LITTLE_FOR_A_BATCH), []
    traits = [np.where(np.arange(90) % 3 == fold, np.nan, 1.0) for fold in range(3)]

    def counted(*arguments):
        shards = Shards(*arguments)
        copies.append(len(list(tmp_path.glob("*/shards/*"))))
        return shards

    monkeypatch.setattr(matrix_free, "Shards", counted)
    fit_gblup(
        problem.genotypes,
        [column_of(problem, y) for y in traits],
        problem.workspace,
        SolverOptions(solver="matrix-free"),
    )
    assert copies == [1, 1, 1]
    assert not list(tmp_path.glob("*/shards"))
    assert plan_gblup(plain_shape(100_000, 100_000, 2, 400e6), SolverOptions()).cost.disk > 2.5e9
