import numpy as np
import pandas as pd
import pytest

import elpgv_dist as ed
from elpgv_dist.genotypes.arrays import array_source


@pytest.fixture(scope="module")
def inputs(study):
    ids, places = np.array([f"s{k}" for k in range(400)], object), np.arange(240)
    variants = {"id": [f"m{j}" for j in places], "contig": "1", "position": 1 + 10_000 * places, "ref": "A", "alt": "G"}
    phenotypes = pd.DataFrame({"sample": ids, "up": study.y, "down": -study.y}).iloc[study.training]
    return array_source(study.calls, ids, pd.DataFrame(variants)), phenotypes


@pytest.mark.parametrize("variant", [{}, {"ensemble": False, "weighted": True, "folds": 1, "test_fraction": 0.3}])
def test_the_curve_the_markers_and_the_predictions_agree(study, inputs, variant):
    scores = ed.allele_scores(*inputs, traits=["up", "down"], max_markers=20, workers=1, **variant)
    for trait, alleles in {"up": "GAGAGA", "down": "AGAGAG"}.items():
        curve, markers = (table[table["trait"] == trait] for table in (scores.accuracy, scores.markers))
        assert list(curve["n_markers"]) == list(range(1, 21))
        assert curve["r"].argmax() + 1 == curve["n_markers"][curve["chosen"]].item() == len(markers)
        assert curve["r_se"].isna().all() == bool(variant)
        assert "".join(markers.set_index("id")["risk_allele"][[f"m{j}" for j in study.causal]]) == alleles
        expected = study.z[:, markers["position"] // 10_000] @ markers["effect"].to_numpy()
        predictions = scores.fit.predictions.query("trait == @trait")
        np.testing.assert_allclose(predictions["allele_score"], expected, atol=1e-4)
    assert "n_markers" in repr(scores)


def test_a_saved_result_gives_the_same_tables(inputs, tmp_path):
    first, again = (ed.allele_scores(*inputs, traits=["up"], workers=1, out=tmp_path / "out") for _ in range(2))
    pd.testing.assert_frame_equal(first.accuracy, again.accuracy)
    pd.testing.assert_frame_equal(first.markers, again.markers)
