"""What a check set aside or doubts: the rows of `flagged.csv`."""

from typing import NamedTuple

SET_ASIDE, KEPT = "set aside", "kept"


class Flag(NamedTuple):
    """`sample` and `trait` are empty where the finding is about no one of them."""

    kind: str
    sample: str
    trait: str
    detail: str
    action: str
