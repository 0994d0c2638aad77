"""A large table with few responses is kept as sparse ones, which must change nothing."""

import numpy as np
import pytest

import simstudy
from simstudy import sparse


@pytest.mark.parametrize(
    ("model", "settings"),
    [("grm", {}), ("2pl", {"scoring": "omit-as-incorrect"}), ("2pl", {"id": "id", "counts": "n", "scores": "wle"})],
    ids=str,
)
def test_few_responses_are_read_and_fitted_as_their_matrix_is(model, settings, monkeypatch):
    frame = simstudy.generate(model=model, N=1500, J=43, items_per_person=10, omission_rate=0.1).responses
    frame += model == "grm"
    frame.iloc[7] = np.nan
    if "id" in settings:
        frame = frame.assign(id=np.arange(1500), n=1 + np.arange(1500) % 2).astype({"id": str})
    full = simstudy.fit(frame, model, **settings)
    monkeypatch.setattr(sparse, "FEWEST_CELLS", 0)
    few = simstudy.fit(frame, model, **settings)
    assert isinstance(few.reading.data.stored, sparse.SparseResponses)
    assert np.array_equal(few.data.responses, full.data.responses)
    assert few.log_likelihood == pytest.approx(full.log_likelihood, abs=1e-8)
    assert repr(few) == repr(full)


def test_one_person_with_many_items_keeps_the_matrix(monkeypatch):
    monkeypatch.setattr(sparse, "FEWEST_CELLS", 0)
    matrix = np.where(np.eye(200, 40), 1, -1).astype(np.int32)
    assert np.array_equal(sparse.sparse_if_few(matrix).matrix, matrix)
    matrix[199] = 0
    assert sparse.sparse_if_few(matrix) is matrix
