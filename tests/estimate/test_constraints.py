"""From a fit's constraints to its parameter table, and whether that table has a scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from simstudy import InputError
from simstudy.api.generating import read_condition
from simstudy.estimate.constraints import Constraints, Held, Selection
from simstudy.estimate.identification import scale_objection

USUAL = Constraints()
ANCHORED = Constraints(anchors=(1, 2))
EQUIVALENT = {"theta_mean": 0.0, "theta_variance": 1.0}


def bound(model="2pl", **conditions):
    return read_condition({"model": model, "N": 10, "J": 6} | conditions, 1).draw_items(1)[0]


def forms(*each):
    return tuple(tuple(item in form for item in range(1, 7)) for form in each)


@pytest.mark.parametrize(
    ("model", "constraints", "groups", "count"),
    [
        ("2pl", USUAL, 3, 12 + 4),
        ("2pl", ANCHORED, 2, 12 + 8 + 2),
        ("2pl", ANCHORED.equating(Selection(("a",))), 2, 12 + 4 + 2),
        ("2pl", ANCHORED.equating(Selection(items=(5,))), 2, 12 + 6 + 2),
        ("2pl", USUAL.freeing(Selection(("b",), (5, 6))), 3, 12 + 4 + 4),
        ("2pl", USUAL.stating(**EQUIVALENT), 2, 12),
        ("2pl", USUAL.stating(theta_variance="equal"), 3, 12 + 2),
        ("2pl", USUAL.stating(theta_mean=(0.0, 0.5, "free")), 3, 12 + 3),
        ("2pl", USUAL.holding(Held("a", (1.0,))).stating(theta_variance="free"), 1, 6 + 1),
        ("1pl", ANCHORED, 2, 7 + 4 + 2),
        ("1pl", USUAL.freeing(Selection(("a",))).stating(theta_variance=1.0), 2, 7 + 1 + 1),
        ("3pl", ANCHORED.holding(Held("g", (0.2,))), 2, 12 + 8 + 2),
        ("mcmo", USUAL.stating(xi_variance="equal"), 2, None),
    ],
)
def test_the_table_has_the_parameters_that_one_would_count(model, constraints, groups, count):
    table = constraints.table(bound(model), groups)
    assert table.count == (count or USUAL.table(bound(model)).count + 3)
    assert scale_objection(table) is None
    assert table is constraints.table(bound(model), groups)


def test_a_group_has_no_estimates_of_items_outside_its_form():
    table = Constraints(anchors=(3,)).table(bound(), 3, forms([1, 2, 3], [3, 4, 5], [3, 5, 6]))
    assert table.count == 2 * (6 + 1) + 4


def test_held_values_are_those_given():
    held = Held("a", (2.0, 0.5), (4, 1)), Held("b", ((-1.0, 0.0, 2.0),), (4,))
    table = USUAL.holding(*held).stating(theta_mean=0.3).table(bound("grm", options=4), 2)
    values = table.by_group(table.values(np.ones(table.count)))
    assert_allclose(values[:, 12:16], [[2, 2, 0, -4]] * 2, atol=1e-9)
    assert_allclose(values[:, [0, 24]], [[0.5, 0.3]] * 2)
    assert_allclose(table.reference_scale, [[0.3], [1]])
    assert np.isnan(USUAL.stating(theta_variance="free").table(bound()).reference_scale[1])


@pytest.mark.parametrize(
    ("model", "constraints", "message"),
    [
        ("2pl", Constraints(anchors=(7,)), "names item 7, but there are only 6"),
        ("2pl", USUAL.holding(Held("g", (0.2,))), "no parameter g"),
        ("2pl", USUAL.holding(Held("b", (0.2,))), "only together with the slopes"),
        ("3pl", USUAL.holding(Held("g", (2.0,))), "must lie between 0 and 0.9"),
        ("grm", USUAL.holding(Held("d", (0.0,))), "must decrease"),
        ("1pl", USUAL.holding(Held("a", (1.0,), (1,))), "all items have one a"),
        ("1pl", USUAL.freeing(Selection(("a",), (1,))), "all items have one a"),
        ("2pl", USUAL.stating(theta_mean=(0.0, 0.0, 0.0)), "one for each of the 2 groups"),
        ("2pl", USUAL.stating(xi_mean=0.0), "has no xi_mean"),
    ],
)
def test_impossible_constraints_are_refused(model, constraints, message):
    with pytest.raises(InputError, match=message):
        constraints.table(bound(model), 2)


@pytest.mark.parametrize(
    ("constraints", "given", "message"),
    [
        (Constraints(anchors=()), None, "mean and variance of theta in group 2 cannot be estimated, since no anchor"),
        (Constraints(anchors=()).stating(**EQUIVALENT), None, None),
        (USUAL.freeing(Selection(("d",))), None, "the mean of theta in group 2"),
        (USUAL.freeing(Selection(("d",))).stating(theta_mean=0.0), None, None),
        (USUAL.freeing(Selection(("a",))).stating(theta_mean=0.0), None, "the variance of theta in group 2"),
        (USUAL.stating(theta_mean="free"), None, "nothing sets the mean of theta in the reference group"),
        (USUAL.stating(theta_mean="free").holding(Held("d", (0.0,), (1,))), None, None),
        (USUAL, forms([1, 2, 3], [4, 5, 6]), "shares no item with another group"),
        (USUAL.stating(**EQUIVALENT), forms([1, 2, 3], [4, 5, 6]), None),
        (ANCHORED, forms([1, 2, 3, 4], [3, 4, 5, 6]), "no anchor links it"),
        (USUAL, forms([1, 2, 3], [5, 6], [3, 4, 5]), None),
        (USUAL, forms([1, 2], [3, 4, 5], [4, 5, 6]), "group 2 cannot be estimated"),
    ],
)
def test_an_open_scale_is_found(constraints, given, message):
    objection = scale_objection(constraints.table(bound(), len(given or "12"), given), given)
    assert message in objection if message else objection is None


def test_each_trait_needs_an_anchor():
    two_traits = bound(traits=2)
    assert "theta2 in group 2" in scale_objection(ANCHORED.table(two_traits, 2))
    assert scale_objection(Constraints(anchors=(1, 6)).table(two_traits, 2)) is None


def test_a_common_slope_links_the_variances_but_not_the_means():
    given = forms([1, 2, 3], [4, 5, 6])
    assert "the mean of theta in" in scale_objection(USUAL.table(bound("1pl"), 2), given)
