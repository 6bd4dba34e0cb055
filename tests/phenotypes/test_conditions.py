import pandas as pd
import pytest

from elpgv_dist.phenotypes.loading import load_phenotypes
from elpgv_dist.phenotypes.options import PhenotypeOptions

TABLE = pd.DataFrame(
    {
        "id": list("abcdef"),
        "y": [0.5, 1.5, 2.5, 3.5, 4.5, 5.5],
        "week": ["8", "9", "10", "11", "NA", "12"],
        "day": ["2023-12-01", "2024-1-5", "2024-01-20", "2024-10-02", "2024-9-30", ""],
        "age<1": ["<5", "no", "<5", "no", "no", "no"],
    }
)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (["week>9"], "cdf"),
        (["week >= 9", "week<11.5"], "bcd"),
        (["week!=9"], "acdf"),
        (["week=8", "week=9", "week=10", "y>1"], "bc"),
        (["day<=2024-09-30", "day>2023-12-31"], "bce"),
        (["day>2024-01", "day<=2024"], "de"),
        (["age<1=<5"], "ac"),
    ],
)
def test_conditions_compare_numbers_and_dates_and_never_match_a_gap(where, kept):
    found = load_phenotypes(TABLE, TABLE["id"], PhenotypeOptions(traits=["y"], where=where))
    assert "".join(TABLE["id"][found.design.individual]) == kept
