"""Each compiled kernel, and the sampler, against a slow and obvious twin."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax

import simstudy
from simstudy.api.generating import read_condition
from simstudy.data import Dataset
from simstudy.estimate.block_kernels import learn, shorten
from simstudy.estimate.hmc import Chains
from simstudy.estimate.item_kernels import weigh_curves
from simstudy.estimate.map_kernels import add_product
from simstudy.estimate.optimizer_kernels import LONGEST_MOVE, differs_by, find_information, propose
from simstudy.estimate.patterns import ROUGH, Patterns, Rows
from simstudy.estimate.response_kernels import sum_trait_by_category
from simstudy.estimate.runaway_kernels import is_ample
from simstudy.files.code_kernels import convert_numbers, find_ranges
from simstudy.model.formats import bits, masks
from simstudy.model.item_set import Margins
from simstudy.model.links import cumulative_start
from simstudy.model.mixture import Mixture, Runs
from simstudy.traits.grid_kernels import largest_change


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture(params=[0.0, 0.2, 0.9])
def answers(rng, request):
    """Thirty items of two to four categories, enough for bundles and for rescaling. Some persons may answer none."""
    categories = rng.integers(2, 5, 30)
    rows = Rows([(np.flatnonzero(categories == count), count) for count in (2, 3, 4)])
    responses = np.where(rng.random((200, 30)) < request.param, -1, rng.integers(categories, size=(200, 30)))
    responses = responses.astype(np.int32)
    marks = np.zeros((200, rows.count))
    for person, item in np.argwhere(responses >= 0):
        marks[person, rows.first[item] + responses[person, item]] = 1
    return Patterns(rows, responses), marks


@pytest.mark.parametrize("nodes", [8, 40, 4000])  # Half a tile, and so many that the persons are taken in turns.
def test_posteriors_and_expected_counts(answers, rng, nodes):
    patterns, marks = answers
    table, weights = rng.uniform(1e-4, 1, (marks.shape[1], nodes)), rng.dirichlet(np.ones(nodes))
    joint, functions = np.exp(marks @ np.log(table)) * weights, rng.random((3, nodes))
    posterior = joint / joint.sum(axis=1, keepdims=True)
    log_likelihood, counts = patterns.expected_counts(table, weights)
    assert log_likelihood == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert_allclose(counts, marks.T @ posterior, atol=1e-9)
    rough_log_likelihood, rough_counts = patterns.expected_counts(table, weights, ROUGH._replace(negligible=0.0))
    assert rough_log_likelihood == pytest.approx(log_likelihood, abs=1e-3)
    assert_allclose(rough_counts, counts, atol=1e-4)
    sets = [np.arange(0, 200, 7), np.array([3])]
    within, totals = patterns.counts_within(sets, table, weights)
    assert_allclose(within, [marks[persons].T @ posterior[persons] for persons in sets], atol=1e-5)
    assert np.array_equal(totals, [marks[persons].sum(axis=0) for persons in sets])
    assert_allclose(patterns.persons_at_nodes(table, weights, counts), posterior.sum(axis=0))
    by_person, means = patterns.posterior_means(table, weights, functions)
    assert_allclose(by_person, np.log(joint.sum(axis=1)), atol=1e-12)
    assert_allclose(means, posterior @ functions.T)
    assert_allclose(patterns.posteriors(table, weights, persons=slice(50, 70)), posterior[50:70])


def test_a_long_test_does_not_underflow_and_a_focus_loses_nothing(rng):
    nodes, weights = np.linspace(-4, 4, 120), np.full(120, 1 / 120)
    right = expit(2 * (nodes - rng.standard_normal((3000, 1))))
    table = np.stack([1 - right, right], axis=1).reshape(-1, 120)
    responses = (rng.random((40, 3000)) < right[:, rng.integers(120, size=40)].T).astype(np.int32)
    patterns, marks = Patterns(Rows([(np.arange(3000), 2)]), responses), np.eye(2)[responses].reshape(40, -1)
    joint = marks @ np.log(table) + np.log(weights)
    focus = patterns.focus(table, weights, 1e-12)
    assert logsumexp(joint, axis=1).min() < -1000
    assert focus.near.mean() < 0.4
    for log_likelihood, counts in (patterns.expected_counts(table, weights, *each) for each in ([], [focus])):
        assert log_likelihood == pytest.approx(logsumexp(joint, axis=1).sum(), abs=1e-7)
        assert_allclose(counts, marks.T @ softmax(joint, axis=1), atol=1e-9)
    log_likelihood, counts = patterns.expected_counts(table, weights, ROUGH)
    assert 1e-9 < abs(log_likelihood - logsumexp(joint, axis=1).sum()) < 1e-3
    assert_allclose(counts, marks.T @ softmax(joint, axis=1), atol=1e-4)


@pytest.mark.parametrize("chance", [1e-2, 1e-3, 1e-9])
def test_a_rough_pass_holds_for_very_unlikely_responses(chance):
    patterns = Patterns(Rows([(np.arange(40), 2)]), np.ones((3, 40), np.int32))
    table = np.tile([[1 - chance], [chance]], (40, 8))
    log_likelihood, counts = patterns.expected_counts(table, np.full(8, 1 / 8), ROUGH)
    assert log_likelihood == pytest.approx(120 * np.log(chance))
    assert_allclose(counts[1::2], 3 / 8, rtol=1e-5)
    by_person = patterns.posterior_means(table, np.full(8, 1 / 8), table[:1], focus=ROUGH)[0]
    assert_allclose(by_person, 40 * np.log(chance), rtol=1e-6)
    assert np.float32(1e-30) * np.float32(1e-10) > 0  # The pass has put the processor's rounding back.


def test_who_responded(answers):
    patterns, marks = answers
    assert np.array_equal(Dataset(patterns.responses, ()).has_responded, marks.any(axis=1))


def test_category_counts_and_provisional_traits(answers, rng):
    patterns, marks = answers
    scores, sums = rng.standard_normal(marks.shape[1]), np.zeros(marks.shape[1])
    traits = marks @ scores / np.maximum(marks.sum(axis=1), 1)
    mean_square = sum_trait_by_category(patterns.starts, patterns.chosen, scores, sums)
    assert_allclose(patterns.totals, marks.sum(axis=0))
    assert_allclose(sums, marks.T @ traits)
    assert mean_square == pytest.approx(np.mean(traits[marks.any(axis=1)] ** 2))


def test_a_person_visits_only_the_bundles_in_which_they_answered(rng):
    responses = np.full((300, 400), -1, np.int32)
    for person, row in enumerate(responses):
        row[person % 20 * 20 :][:20] = rng.integers(2, size=20)
    patterns = Patterns(Rows([(np.arange(400), 2)]), responses)
    patterns.expected_counts(np.full((800, 16), 0.5), np.full(16, 1 / 16))
    assert len(patterns.chosen) == 300 * 20
    assert patterns._encoded[0].shape[1] <= 20


@pytest.mark.parametrize(("categories", "floor"), [(2, 0.0), (2, 0.25), (5, 0.0)])
def test_start_values_of_cumulative_curves(rng, categories, floor):
    shares = rng.dirichlet(np.full(categories, 3.0), 30)
    trends = np.sort(rng.normal(0, 0.4, shares.shape)) * rng.choice([-1, 1], (30, 1))
    at_least = np.triu(np.ones((categories, categories)))[1:].T
    above, covariance = shares @ at_least, shares * trends @ at_least / (1 - floor)
    known = np.maximum((above - floor) / (1 - floor), above * floor / 2)
    unknown = np.minimum((1 - above) / (1 - floor), 1 - known)
    difference = covariance.sum(axis=1) / (known * unknown).sum(axis=1)
    size = np.abs(difference) / np.maximum(1 - difference * covariance.mean(axis=1), 0.4)
    expected = (np.sign(difference) * size.clip(0.2, 2.5))[:, None]
    slopes, intercepts = cumulative_start(Margins(shares, trends), floor)
    assert_allclose(slopes, expected)
    assert_allclose(intercepts, np.log(known / unknown) * np.sqrt(1 + 0.35 * expected**2))


@pytest.mark.parametrize("odd", [-1, 0.5, 1000, np.inf, -np.inf, 2**32 + 1])
def test_floats_become_codes_only_if_all_are(odd):
    numbers, codes = np.resize([0, 999, np.nan, 3.0], 100), np.empty(100, np.int32)
    assert convert_numbers(numbers, 999, codes) == np.nanmax(numbers)
    assert codes.tolist() == [0, 999, -1, 3] * 25
    numbers[41] = odd
    assert convert_numbers(numbers, 999, codes) > 999


def test_a_sparse_product_is_the_dense_one(rng):
    matrix, vector, sums = rng.random((5, 7)) * (rng.random((5, 7)) < 0.4), rng.random(7), np.ones(5)
    add_product(*np.nonzero(matrix), matrix[matrix != 0], vector, sums)
    assert_allclose(sums, 1 + matrix @ vector)


def test_points_differ_if_one_entry_does():
    moved = np.array([0.1, -0.3, 0.2])
    assert [differs_by(np.zeros(3), moved, distance) for distance in (0.25, 0.3)] == [True, False]


def test_ranges_of_codes():
    lowest, highest = np.empty((2, 3), np.int64)
    find_ranges(np.array([[0, 4, 0, 1, 0], [0, 0, 0, 0, 0], [2, 0, 0, 0, 0]]), lowest, highest)
    assert (lowest.tolist(), highest.tolist()) == ([1, 0, 0], [3, -1, 0])


def test_largest_change_between_nodes(rng):
    table, weights, (before, after) = rng.random((6, 9)), rng.random(6), rng.integers(9, size=(2, 5))
    expected = (weights @ (table[:, after] - table[:, before]) ** 2).max()
    assert largest_change(table, weights, before, after) == pytest.approx(expected)
    table[2, before[3]] = np.nan
    assert np.isnan(largest_change(table, weights, before, after))


def test_information_is_ample_if_its_smallest_eigenvalue_is(rng):
    roots, blocks = rng.standard_normal((2, 4, 6)), np.array([[0, 1, 2, 3], [4, 5, -1, -1]])
    information = roots @ roots.mT
    information[1, 2:] = information[1, :, 2:] = 0
    smallest = min(np.linalg.eigvalsh(block).min() for block in (information[0], information[1, :2, :2]))
    assert is_ample(information, blocks, 0.999 * smallest)
    assert not is_ample(information, blocks, 1.001 * smallest)


@pytest.mark.parametrize("complete", [True, False])
def test_an_items_information(rng, complete):
    table, counts, slopes = rng.uniform(0.1, 1, (3, 4, 8)), rng.random((3, 4, 8)), rng.standard_normal((2, 3, 4, 8))
    weights = counts.sum(axis=1, keepdims=True) / table if complete else counts / table**2
    found = np.empty((3, 2, 2))
    find_information(table, table + 1e-3 * slopes, counts, 1e-3, complete, found)
    assert_allclose(found, np.einsum("sjcq,tjcq,jcq->jst", slopes, slopes, weights))


@pytest.mark.parametrize("on_bound", [False, True])
def test_a_step_is_that_of_dense_bfgs(rng, on_bound):
    blocks, roots = np.array([[0, 3, 4], [1, 2, -1]]), rng.standard_normal((2, 3, 3))
    information, gradient = roots @ roots.mT + 5 * np.eye(3), np.array([0.4, -0.3, 0.2, -0.9, 0.1])
    expansion, moves = 0.1 * rng.standard_normal((1, 5)), rng.standard_normal((2, 5))
    changes, lower = moves * rng.uniform(4, 8, 5), np.where((np.arange(5) == 3) & on_bound, 0.0, -9.0)
    step, decrement = propose(
        np.zeros(5), gradient, lower, np.full(5, 9.0), information, blocks, expansion, moves, changes
    )

    movable = lower < 0
    inverse = np.outer(expansion * movable, expansion * movable)
    for slots, matrix in zip(blocks, information, strict=True):
        used = (slots >= 0) & movable[slots]
        # The kernel adds its ridge to each pivot of the Cholesky factor, which is to add it to the diagonal.
        ridge = np.linalg.norm(gradient[slots[used]]) / LONGEST_MOVE * np.eye(used.sum())
        inverse[np.ix_(slots[used], slots[used])] += np.linalg.inv(matrix[np.ix_(used, used)] + ridge)
    for move, change in zip(moves * movable, changes * movable, strict=True):
        turn = np.eye(5) - np.outer(move, change) / (move @ change)
        inverse = turn @ inverse @ turn.T + np.outer(move, move) / (move @ change)
    assert_allclose(step, inverse @ gradient, atol=1e-8)
    assert decrement == pytest.approx(gradient @ inverse @ gradient)
    assert (step[3] == 0) == on_bound


def test_the_gains_of_other_curves(rng):
    pooled, sizes = rng.random((3, 2, 4, 16)), rng.integers(0, 9, (2, 4, 3)).astype(float)
    table, current, items = rng.random((5, 4, 16)) ** 9, rng.random((2, 4, 16)), np.array([0, 0, 1, 1, 1])
    bands, gains, counts = np.array([[0, 2], [1, 2], [0, 2]]), np.empty(5), np.empty(table.shape)
    weigh_curves(table, items, current, pooled, sizes, bands, gains, counts)
    weights = np.moveaxis(pooled, 0, 2) * (np.arange(16) >= 8 * bands[:, :1]) / current[:, :, None]
    joint = weights[items] * table[:, :, None] / np.maximum(sizes[items, ..., None], 1)
    assert_allclose(gains, (sizes[items] * np.log(joint.sum(axis=3))).sum(axis=(1, 2)))
    assert_allclose(counts, (sizes[items, ..., None] * joint / joint.sum(axis=3, keepdims=True)).sum(axis=2))


def test_each_block_learns_its_own_curvature_and_radius(rng):
    blocks, roots = np.array([[0, 3, 4], [1, 2, -1]]), rng.standard_normal((2, 3, 3))
    information, radii, move = roots @ roots.mT + np.eye(3), np.array([0.5, 9.0]), np.array([1.0, 1, 2, 2, 2])
    shorten(move, blocks, radii)
    assert_allclose(move, [1 / 6, 1, 2, 1 / 3, 1 / 3])
    change = 20 * move
    learn(blocks, move, change, np.zeros(5), np.array([2.5, -1.0]), information, radii)
    for slots, matrix in zip(blocks, information, strict=True):
        assert_allclose(matrix @ (move[slots] * (slots >= 0)), change[slots] * (slots >= 0), atol=1e-12)
    assert_allclose(radii, [1.0, np.sqrt(5) / 2.5])


def test_a_mixture_and_its_pullback(rng):
    runs = Runs(np.repeat([0.0, 1.0, 2.0], [2, 1, 4]))
    components, logits, counts = rng.random((2, 3, 4, 3)), rng.standard_normal((3, 7)), rng.random((3, 4, 7))
    first, second = np.repeat(components, [2, 1, 4], axis=3)
    weight = expit(logits)[:, None]
    table = (1 - weight) * first + weight * second
    mixture = Mixture(components, logits.copy(), runs)
    in_components, by_logit = mixture.pullback(counts)
    assert_allclose(mixture.table, table)
    shares = np.array([(1 - weight) * first, weight * second]) * counts / table
    assert_allclose(in_components, np.add.reduceat(shares, [0, 2, 3], axis=3))
    assert_allclose(by_logit, (counts / table * (second - first) * weight * (1 - weight)).sum(axis=1))


@pytest.mark.parametrize("item_type", ["mtf", "cms", "select-n"])
def test_patterns_of_selected_options_and_their_gradient(rng, item_type):
    sample = read_condition({"model": "mrm-ld", "item_type": item_type, "a_star": 0.7, "N": 5, "J": 1}, 1).draw(1)
    item_set, theta = sample.bound_model.parts[0].item_set, sample.theta[:, 0]
    selected, signs = bits(masks(item_set.items[0]), 5), 2 * np.array(item_set.items[0].key) - 1
    gammas, weights = np.polynomial.hermite_e.hermegauss(80)

    def by_enumeration(values):
        logits = values[:5, None, None] * theta[:, None] + values[5:10, None, None]
        odds = np.exp(np.tensordot(selected, logits + signs[:, None, None] * values[10] * gammas, 1))
        return odds / odds.sum(axis=0) @ weights / weights.sum()

    table, pullback = item_set.curves(sample.values[None], theta[None])
    counts = rng.random(table.shape)
    assert_allclose(table[0], by_enumeration(sample.values), rtol=1e-4)
    changes = [np.log(by_enumeration(sample.values + h) / by_enumeration(sample.values - h)) for h in 1e-5 * np.eye(11)]
    assert_allclose(pullback(counts).in_values[0], np.tensordot(changes, counts[0]) / 2e-5, rtol=2e-3, atol=1e-3)


def test_the_sampler_draws_from_a_skewed_and_dependent_target(rng):
    """x is the log of a gamma variable of shape 3, and y is normal around x^2 / 2."""

    def target(position):
        x, y = position
        gap = y - x**2 / 2
        return 3 * x - np.exp(x) - gap**2 / 2, np.array([3 - np.exp(x) + gap * x, -gap])

    chains = Chains(target, 2, 2, 64, rng)
    chains.warm_up()
    draws = chains.run(400).positions.reshape(-1, 2)
    x = np.log(rng.gamma(3, size=1_000_000))
    exact = np.column_stack([x, x**2 / 2 + rng.standard_normal(len(x))])
    quantiles = [0.05, 0.5, 0.95]
    assert_allclose(np.quantile(draws, quantiles, axis=0), np.quantile(exact, quantiles, axis=0), atol=0.05)
    assert_allclose(np.cov(draws.T), np.cov(exact.T), atol=0.04)


def test_a_posterior_is_that_of_brute_force_integration():
    """The 1PL on two items has three parameters, so a grid can hold its whole posterior."""
    patterns, counts = np.array(list(itertools.product((0, 1), repeat=2))), np.array([12, 5, 9, 14])
    prior = {"a": {"dist": "lognormal", "sdlog": 0.5}}
    fit = simstudy.fit(np.repeat(patterns, counts, axis=0), "1pl", method="bayes", priors=prior, draws=4000)
    a, first, second = np.meshgrid(np.linspace(0.05, 6, 60), *[np.linspace(-3, 3, 41)] * 2, indexing="ij")
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)
    log_posterior = -np.log(a) - 2 * np.log(a) ** 2 - (first**2 + second**2) / 8
    for (x, y), count in zip(2 * patterns - 1, counts, strict=True):
        logits = a[..., None] * nodes
        log_posterior += count * np.log(
            expit(x * (logits + first[..., None])) * expit(y * (logits + second[..., None])) @ weights
        )
    posterior = np.exp(log_posterior - log_posterior.max())
    values = np.array([a, first, a, second]).reshape(4, -1)
    mean = np.average(values, 1, posterior.ravel())
    sd = np.sqrt(np.average((values - mean[:, None]) ** 2, 1, posterior.ravel()))
    assert_allclose(fit.parameters["estimate"], mean, atol=0.015)
    assert_allclose(fit.parameters["se"], sd, rtol=0.04)
