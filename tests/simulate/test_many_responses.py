import numpy as np
import pytest

from simstudy.api.generating import read_condition
from simstudy.simulate import responses


@pytest.mark.parametrize(
    "conditions",
    [
        {"model": {"each": ["3pl", "grm", "2pl"]}},
        {"model": "gpcm", "local_dependence": 1},
        {"model": {"each": ["2pl", "mrm"]}},
    ],
    ids=str,
)
def test_drawing_a_few_items_at_a_time_gives_the_same_data(conditions, monkeypatch):
    condition = read_condition(conditions | {"N": 50, "J": 30}, seed=1)
    whole = condition.draw(1).data.responses
    monkeypatch.setattr(responses, "UNIFORMS_AT_ONCE", 120)
    assert np.array_equal(condition.draw(1).data.responses, whole)
