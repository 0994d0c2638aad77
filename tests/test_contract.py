"""What every registered model must satisfy."""

import pytest

from simstudy.api.contract import CHECKS, subject
from simstudy.model import MODELS

MIXED_FORMATS = {"item_type": {"each": ["mtf", "cms", "select-n"]}, "options": {"each": [4, 5]}}
VARIANTS = [{"model": name} for name, model in MODELS.items() if model().defaults()] + [
    {"model": "grm", "options": {"each": [2, 3, 6]}},
    {"model": "gpcm", "options": {"each": [2, 4]}},
    {"model": "sirt-mm", "gammas": 2},
    {"model": "sirt-mm", "gammas": 1, "options": 5, "attempts": 2},
    {"model": "sirt-mm", "gammas": 1, "deltas": 2, "guessing": "free"},
    {"model": {"each": ["2pl", "grm", "nrm", "mrm"]}, "options": 3},
    {"model": "nrm", "constraint": "sum-zero"},
    {"model": "mrm-ld", **MIXED_FORMATS},
    {"model": "b-mirt", "options": 3, "correlation": -0.5},
    {"model": "2pl", "traits": 2},
    {"model": "grm", "options": 3, "design": {"each": [[1], [2], [1, -2]]}},
    {"model": "gpcm", "options": 3, "traits": 2},
    {"model": "2pl", "traits": 3},
    {"model": "grm", "options": 3, "traits": 3},
    {"model": "gpcm", "options": 3, "design": {"each": [[1], [2], [3], [1, 3]]}},
    {"model": "mgppm", "traits": 3, "form": "alternative"},
    {"model": "mgppm", "traits": 3, "rank_scores": [2.5, 1, 0]},
    {"model": "mgppm", "traits": 2, "item_type": "graded"},
    {"model": "mgppm", "traits": 4, "options": 4, "item_type": {"each": ["mole", "pick"]}},
    {"model": "rank-2pl", "traits": 4, "options": {"each": [2, 4]}, "item_type": {"each": ["rank", "mole", "pick"]}},
    {"model": "tirt", "traits": 3, "item_type": "graded"},
]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: " ".join(map(str, variant.values())))
def test_the_contract(variant, check):
    """A check raises with its explanation."""
    assert CHECKS[check](subject(**variant)) is None
