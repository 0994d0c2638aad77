"""Whatever a spec or a file holds, the answer is a result or a clear error."""

import tracemalloc
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import simstudy
from simstudy.distributions import DISTRIBUTIONS
from simstudy.metrics.catalogue import METRIC_NAMES
from simstudy.model import MODELS
from simstudy.model.scoring import RULES
from simstudy.spec.fits import FIT_KEYS
from simstudy.spec.keys import built_in_keys, built_in_settings
from simstudy.spec.study import KEYS

MANY = settings(max_examples=300, suppress_health_check=list(HealthCheck))
WORDS = [*MODELS, *RULES, "mtf", "select-n", "pick", "graded", "free", "none", "", "x.py", "N", "bayes", "0110", "1-3"]
INNER = "each mix counts levels by file matrix items sizes persons slope model function mean sd low high".split()  # noqa: SIM905
scalars = st.integers(-1, 6) | st.sampled_from([0.2, -0.5, 1e9, 1e300, float("nan"), True]) | st.sampled_from(WORDS)
distributions = st.builds(
    lambda name, rest: {"dist": name} | rest,
    st.sampled_from(list(DISTRIBUTIONS)),
    st.dictionaries(st.sampled_from(["mean", "sd", "low", "high", "shape", "spacing", "shared"]), scalars, max_size=2),
)
values = st.recursive(
    scalars | distributions,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(INNER), inner, max_size=2),
    max_leaves=5,
)


def some(keys, most):
    return st.dictionaries(st.sampled_from(list(keys)), scalars | values, max_size=most)


@st.composite
def specs(draw):
    model = draw(st.sampled_from(list(MODELS)))
    own = [*MODELS[model]().settings, *MODELS[model].item_settings, *MODELS[model]().defaults(), "model"]
    conditions = {"model": model, "N": 20, "J": 6} | draw(some(own, 2) | some(built_in_keys(), 1))
    fit = some([*FIT_KEYS, *built_in_settings()], 2).map(lambda entry: {"fit": entry})
    metric = st.builds(
        lambda m, rest: {"metrics": {"metric": m} | rest}, st.sampled_from(METRIC_NAMES), some(["by", "test"], 1)
    )
    return {"conditions": conditions} | draw(st.just({}) | some(KEYS, 1) | fit | metric)


@MANY
@given(specs())
def test_any_spec(tmp_path, spec):
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(spec))
    try:
        condition = simstudy.Study.read(tmp_path / "s.yaml").cells[0].condition
    except simstudy.InputError as error:
        assert "s.yaml" in str(error)
    else:
        with suppress(simstudy.InputError):
            assert condition.persons > 100 or condition.draw(1).data.responses.shape == (
                condition.persons,
                condition.items,
            )


PIECES = [*"0112,,;\t\n\n\"' .-#:[]{}&*!", "NA", "9", "id", "a", "d1", "item", "key", "é", "\r", "\0", "1e999", "sep="]
SPEC = "conditions:\n  model: grm\n  N: [20, 30]\n  J: 4\n  a: {dist: normal}\nfit: [grm]\n"
DATA = "id,q1,q2,q3,q4\n" + "".join(f"p{n},{n % 2},{n % 3 % 2},{n % 5 % 2},{n % 7 % 2}\n" for n in range(20))
BLOCKS = "x_1,x_2,y_1,y_2,z_1,z_2\n" + "".join(",".join(f"{n:06b}") + "\n" for n in range(0, 64, 3))
KEY = "item,item_type,option1,option2\nx,mtf,0,1\ny,mtf,1,0\nz,mtf,1,1\n"
TABLES = [
    "item,a1,d1,d2\nx,1,1,0\ny,2,1,\nz,1,2,-1\nw,1,1,0\n",
    "item,parameter,index,estimate\nx,a,,1\nx,d,1,0\ny,a,,2\ny,d,1,1\n",
]


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(text)))
        added = "".join(draw(st.lists(st.sampled_from(PIECES), max_size=3)))
        text = text[:start] + added + text[start + draw(st.sampled_from([0, 1, 2, 15, 999])) :]
    return text.encode(draw(st.sampled_from(["utf-8", "utf-16", "cp1252"]))) + draw(
        st.sampled_from([b"", b"", b"\x81"])
    )


@MANY
@given(damaged(SPEC) | st.binary(max_size=30))
def test_any_text_as_a_spec(tmp_path, content):
    (tmp_path / "s.yaml").write_bytes(content)
    with suppress(simstudy.InputError):
        assert simstudy.Study.read(tmp_path / "s.yaml").cells


@MANY
@given(damaged(DATA) | st.binary(max_size=30), st.sampled_from(["2pl", "grm", "nrm", "sirt-mm", "sum-score"]))
def test_any_data_file(tmp_path, content, model):
    (tmp_path / "d.csv").write_bytes(content)
    with suppress(simstudy.InputError):
        assert "persons" in repr(simstudy.fit(tmp_path / "d.csv", model))


@MANY
@given(damaged(BLOCKS) | st.just(BLOCKS.encode()), damaged(KEY) | st.just(KEY.encode()))
def test_any_block_file_and_key(tmp_path, content, key):
    (tmp_path / "d.csv").write_bytes(content)
    (tmp_path / "key.csv").write_bytes(key)
    with suppress(simstudy.InputError):
        assert simstudy.fit(tmp_path / "d.csv", "mrm", key=tmp_path / "key.csv", method="mml", max_iterations=3).status


@MANY
@given(st.sampled_from(TABLES).flatmap(damaged), st.sampled_from(["2pl", "grm", "nrm"]))
def test_any_table_of_parameters(tmp_path_factory, content, model):
    path = tmp_path_factory.mktemp("table") / "p.csv"
    path.write_bytes(content)
    with suppress(simstudy.InputError):
        assert simstudy.generate(model=model, N=5, parameters=path).parameters["true"].notna().all()


LEVELS = str(list(range(10, 110)))
LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(15))
PAST_A_LIMIT = {
    "1 MB": "#" * 1_000_001,
    "100,000 values": LAUGHS,
    "nested 20 deep": "a: " + "[" * 100,
    "1,000,000 cells": f"conditions: {{model: 2pl, N: {LEVELS}, J: {LEVELS}, a: {LEVELS}}}",
    "N x J may be at most": f"conditions: {{model: 2pl, N: {LEVELS[:-1]}, 10000000], J: {list(range(900, 990))}}}",
    "is 600000 with J = 5000": "conditions: {model: 2pl, N: 600000, J: 5000, items_per_person: 40}",
    "is 50000 with J = 5000": "conditions: {model: 2pl, N: 50000, J: 5000, items_per_person: 40, careless: 0.1}",
    "from 1 to 10,000,000": "conditions: {model: 2pl, N: 1e12, J: 5}",
    "from 1 to 5,000": "conditions: {model: 2pl, N: 5, J: 1e9}",
    "possible responses": "conditions: {model: mrm, N: 5, J: 5000, options: 16}",
}


@pytest.mark.parametrize("message", PAST_A_LIMIT)
def test_a_spec_past_a_limit_is_refused_in_little_memory(message, tmp_path):
    (tmp_path / "s.yaml").write_text(PAST_A_LIMIT[message])
    read = simstudy.Study.read
    tracemalloc.start()
    try:
        with pytest.raises(simstudy.InputError, match=message):
            read(tmp_path / "s.yaml")
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_a_data_file_past_the_limit_is_refused_unread(command, tmp_path):
    with (tmp_path / "d.csv").open("wb") as file:
        file.truncate(500_000_001)
    assert "limit of 500 MB" in command("fit", "d.csv", "--model", "2pl")[2]
