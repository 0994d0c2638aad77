"""Run a small study, and pick one row of its summary."""

import pytest

import simstudy


@pytest.fixture
def run(tmp_path):
    def run(conditions, replications=10, **spec):
        spec |= {"replications": replications, "conditions": conditions}
        return simstudy.run(spec, tmp_path / str(len(list(tmp_path.iterdir()))), workers=1, quiet=True)

    return run


def row(results, **labels):
    chosen = results.summary
    for key, label in labels.items():
        chosen = chosen[chosen[key] == label]
    assert len(chosen) == 1, chosen
    return chosen.iloc[0]
