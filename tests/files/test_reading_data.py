"""A data file is read as it was meant, or the error names both readings."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy

AWKWARD, WRITTEN = (Path(__file__).parents[1] / "data" / folder for folder in ("awkward", "written"))
BINARY, LIKERT = (pd.read_csv(AWKWARD / f"{name}.csv") for name in ("binary", "likert_only"))
ANSWERS = pd.read_csv(AWKWARD / "omits_as_0.csv")
WORDS = LIKERT.set_axis(["calm", "tense", "upset", "at_ease", "rested", "jittery"], axis=1)
COIN = np.random.default_rng(1).integers(0, 2, 400)


def fit(data, model, **settings):
    return simstudy.fit(AWKWARD / f"{data}.csv" if isinstance(data, str) else data, model, **settings)


def reliability(fitted):
    return fitted.statistic("reliability")["theta"]


def assert_same_fit(one, other):
    assert (one.n_persons, one.n_parameters) == (other.n_persons, other.n_parameters)
    assert one.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-4)
    assert reliability(one) == pytest.approx(reliability(other), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "model", "settings", "plain", "said"),
    [
        ("binary_and_likert", "gpcm", {}, "binary_and_likert_recoded", "r1 to r3: codes 1 to 4"),
        ("binary_and_likert", "gpcm", {"options": [2, 2, 2, 4, 4, 4]}, "binary_and_likert_recoded", "codes 0 and 1"),
        ("one_total", "gpcm", {}, "five_items", "total: a sum of the items"),
        ("likert_gender", "grm", {"items": "r1-r6"}, "likert_only", "gender and grade: not among the items"),
        ("likert_gender", "grm", {"items": "R*"}, "likert_only", "r1 to r6: codes 1 to 5"),
        ("likert_gender", "grm", {"items": range(1, 7)}, "likert_only", "r1 to r6"),
        ("likert_gender", "grm", {"id": ["gender", "grade"]}, "likert_only", "ids       gender, grade"),
        ("binary_counts", "2pl", {}, "binary_expanded", "500 persons by the counts in Freq"),
        ("binary_150_empty", "2pl", {}, "binary", "450 rows; 150 with no response"),
        ("binary_trailing_empty", "2pl", {}, "binary", "450 rows; 150 with no response"),
    ],
)
def test_an_awkward_file_gives_the_fit_of_the_plain_one(name, model, settings, plain, said):
    fitted = fit(name, model, **settings)
    assert_same_fit(fitted, fit(plain, model))
    assert said in repr(fitted.reading)


def test_the_values_that_those_fits_must_have():
    assert fit("binary_and_likert", "gpcm").n_parameters == 18
    assert reliability(fit("one_total", "gpcm")) == pytest.approx(0.566, abs=5e-4)
    assert reliability(fit("binary_150_empty", "2pl")) == pytest.approx(0.735, abs=5e-4)


def test_the_command_opens_with_the_account_and_keeps_json_pure(command):
    assert command("fit", AWKWARD / "one_total.csv", "--model", "2pl")[1].startswith("Read ")
    status, output, errors = command("fit", AWKWARD / "one_total.csv", "--model", "2pl", "--json")
    assert status == 0 and errors.startswith("Read ")
    assert json.loads(output)["reading"]["left_out"] == {"total": "a sum of the items"}
    assert "&lt;b&gt;" in fit(BINARY.assign(**{"<b>": "text"}), "2pl", se=False)._repr_html_()


@pytest.mark.parametrize("key", ["key_letters.csv", "key_numbers.csv"])
def test_omissions_coded_0_move_no_key(key):
    fitted = fit("omits_as_0", "2pl", key=AWKWARD / key, scoring="dichotomous")
    assert fitted.log_likelihood == pytest.approx(-1937.3, abs=0.01)


def test_the_first_option_of_a_key_of_letters():
    letters, right = list("ABCDDCBA"), np.array([1, 2, 3, 4, 4, 3, 2, 1])
    scored = {"model": "2.5pl", "key": letters, "scoring": "dichotomous", "max_iterations": 1}
    for settings in ({}, {"first_code": 1}, {"options": 4}):
        fitted = fit(ANSWERS, **scored, **settings)
        assert_array_equal(fitted.data.responses, right == ANSWERS)
        assert {item.options for item in fitted.data.items} == {4}
    assert fit(ANSWERS, **scored, missing=0).data.responses.min() == -1

    # From 0, and the last option is never the right one.
    from_0 = ANSWERS.mask(ANSWERS == 0, 1).iloc[:, [0, 1, 2, 5, 6, 7]] - 1
    fitted = fit(from_0, **scored | {"key": list("ABCCBA")})
    assert_array_equal(fitted.data.responses, from_0 == [0, 1, 2, 2, 1, 0])
    with pytest.raises(simstudy.InputError, match="first_code=0 if 0 is an option.*first_code=1"):
        fit(ANSWERS.iloc[:, :3], **scored | {"key": list("BCD")})


def test_categories_that_nobody_used_are_named():
    fitted = fit("only_3_to_5", "grm")
    assert_same_fit(fitted, fit(pd.read_csv(AWKWARD / "only_3_to_5.csv") - 3, "grm"))
    assert "nobody has 1 or 2 in r1 to r6" in repr(fitted.reading)
    assert "nobody has 1 or 2 in r1 to r6" in repr(fit("only_3_to_5", "grm", options=5).reading)
    # One item that lacks the lowest code, or both ends, still counts as the others do.
    for lacking in (LIKERT["r2"].clip(2, 5), LIKERT["r2"].clip(2, 4)):
        fitted = fit(LIKERT.assign(r2=lacking), "grm", max_iterations=1)
        assert_array_equal(fitted.data.responses[:, 1], lacking - 1)
        assert "nobody has 1 in r2" in repr(fitted.reading)


def renamed(names):
    return LIKERT.set_axis(names.split(), axis=1)


ORDINARY = {
    "words": WORDS,
    "words, one with a rare top code": WORDS.assign(calm=WORDS["calm"].clip(1, 4)),
    "subscales": renamed("ANX1 ANX2r DEP1 DEP2 DEP3 SOM1"),
    "prefixes": renamed("anx_calm anx_tense anx_upset dep_sad dep_low dep_tired"),
    "a word among numbers": renamed("q1 q2 q3 q4 q5 overall"),
    "mixed formats": pd.concat([BINARY, LIKERT[:300].iloc[:, :2] - 1], axis=1),
    "one long essay": BINARY.assign(essay1=LIKERT[:300].iloc[:, :3].sum(axis=1) - 3),
    "mixed formats in words": WORDS.assign(calm=WORDS["calm"] // 3, tense=WORDS["tense"] // 3),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_is_all_items(name):
    assert list(fit(ORDINARY[name], "gpcm", max_iterations=1).data.item_names) == list(ORDINARY[name])


DOUBTFUL = {
    "gender and grade": pd.read_csv(AWKWARD / "likert_gender.csv"),
    "treated": BINARY.assign(treated=COIN[:300]),
    "Geschlecht": WORDS.assign(Geschlecht=COIN + 1),
    "years": WORDS.assign(years=18 + np.arange(400) % 40),
    "anx_sum": ORDINARY["prefixes"].assign(anx_sum=LIKERT.iloc[:, :5].sum(axis=1) + 1),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_column_that_may_be_no_item_is_asked_about(name):
    with pytest.raises(simstudy.InputError, match=f"{name} (is|are) not .* or items=all") as refusal:
        fit(DOUBTFUL[name], "gpcm")
    offered = re.search(r"Set items=(\S+)", str(refusal.value))[1]
    items = [column for column in DOUBTFUL[name] if column not in name.split()]
    assert list(fit(DOUBTFUL[name], "gpcm", items=offered, max_iterations=1).data.item_names) == items
    assert list(fit(DOUBTFUL[name], "gpcm", items="all", max_iterations=1).data.item_names) == list(DOUBTFUL[name])


def test_subscale_totals_text_and_measurements_are_left_out():
    items = renamed("a1 a2 a3 b1 b2 b3")
    totals = {"sum_a": items.iloc[:, :3].sum(axis=1), "sum_b": items.iloc[:, 3:].sum(axis=1), "all": items.sum(axis=1)}
    fitted = fit(items.assign(**totals, sex=np.array(["F", "M"])[COIN], mean=items.mean(axis=1), note=None), "grm")
    assert_same_fit(fitted, fit(items, "grm"))
    assert set(fitted.reading.content()["left_out"]) == {*totals, "sex", "mean", "note"}


def test_a_key_chooses_the_items_and_items_choose_from_a_key():
    keyed = {"model": "2pl", "key": AWKWARD / "key_numbers.csv", "scoring": "dichotomous"}
    assert_same_fit(fit(ANSWERS.assign(gender=COIN), **keyed), fit(ANSWERS, **keyed))
    assert_array_equal(fit(ANSWERS, **keyed, items="q3-q8").data.responses, ANSWERS.iloc[:, 2:] == [3, 4, 4, 3, 2, 1])


def test_small_counts_are_no_item():
    persons = BINARY.iloc[:60, :4]
    patterns = persons.value_counts().rename("Freq").reset_index()
    assert_same_fit(fit(patterns, "1pl"), fit(persons, "1pl"))
    unnamed = pd.read_csv(AWKWARD / "binary_counts.csv").rename(columns={"Freq": "Anzahl"})
    with pytest.raises(simstudy.InputError, match="counts=Anzahl if so, items=q1-q4 to leave it out"):
        fit(unnamed, "gpcm")
    fitted, expanded = fit(unnamed, "2pl", counts="Anzahl"), fit("binary_expanded", "2pl")
    assert list(fitted.score_table) == ["Anzahl", "theta", "theta_se"]
    assert np.average(fitted.scores["theta"] ** 2, weights=unnamed["Anzahl"]) == pytest.approx(
        (expanded.scores["theta"] ** 2).mean(), abs=1e-4
    )


def test_a_long_file():
    long = pd.read_csv(AWKWARD / "long_binary.csv")
    wide = fit(long.pivot(index="id", columns="item", values="resp"), "grm")
    fitted = fit("long_binary", "grm")
    assert (fitted.n_persons, list(fitted.data.item_names)) == (100, list("12345"))
    assert_allclose(fitted.score_table.sort_values("id"), wide.score_table, atol=1e-4)
    assert_same_fit(fit(long.assign(rt=np.linspace(1, 9, 500)), "grm"), wide)

    other = long.set_axis(["wer", "was", "wie"], axis=1).sample(frac=1, random_state=1)
    with pytest.raises(simstudy.InputError, match=r"long=\[wer,was,wie\].*long=false"):
        fit(other, "grm")
    assert_same_fit(fit(other, "grm", long={"person": "wer", "item": "was", "response": "wie"}), wide)
    assert list(fit(other, "grm", long=["wer", "was", "wie"], items="2-5").data.item_names) == list("2345")
    with pytest.raises(simstudy.InputError, match="row 501, column item: 1 is answered a second time by 0"):
        fit(pd.concat([long, long[:1]]), "grm")


@pytest.mark.parametrize(
    ("data", "model", "settings", "message"),
    [
        ("scored", "2pl", {"key": AWKWARD / "answers.csv"}, "holds right answers.*leave the key out"),
        (BINARY, "2pl", {"key": pd.DataFrame({"key": [1, 2] * 5})}, "holds right answers"),
        (ANSWERS, "nlm", {"key": pd.DataFrame({"trait1": [1, 2] * 4})}, "holds traits"),
        (BINARY, "2pl", {"items": ["q1", "q22"]}, "names q22, which is no column.*Did you mean q2"),
        (BINARY, "2pl", {"itmes": "all"}, "Did you mean items"),
        (BINARY, "2pl", {"items": "q*", "id": "q1"}, "includes q1, which id or counts names too"),
        (BINARY.assign(n=0.5), "2pl", {"counts": "n"}, "0.5 is not a number of persons"),
        (LIKERT, "grm", {"first_code": 2}, "1 is not a response, since it is below first_code"),
        (LIKERT.assign(r7=LIKERT["r1"] * 2, r2=LIKERT["r2"].replace(1, 9)), "grm", {}, "looks like a stray code"),
        (WORDS.replace({1: "no", 2: "no", 3: "yes", 4: "yes", 5: "yes"}), "2pl", {}, "yes is not a response code"),
    ],
    ids=range(10),
)
def test_a_refusal_names_its_cause(data, model, settings, message):
    with pytest.raises(simstudy.InputError, match=message):
        fit(data, model, **settings)


def test_missing_codes_among_letters_are_named_and_can_be_declared(command, tmp_path):
    letters = ANSWERS.astype(object).replace({0: 9, 1: "A", 2: "B", 3: "C", 4: "D"})
    letters.iloc[7, 3] = 8
    letters.to_csv(tmp_path / "d.csv", index=False)
    status, _, errors = command("fit", "d.csv", "--model", "nrm")
    assert status == 2 and "If 8 and 9 mean no response, set missing=[8, 9]" in errors
    output = command("fit", "d.csv", "--model", "nrm", "--set", "missing=[8, 9]", "--set", "se=false")[1]
    assert "q1 to q8: codes A to D" in output and "empty cells, 8 and 9: 88 of 3,200 cells" in output
    assert_array_equal(fit(tmp_path / "d.csv", "nrm", missing="8,9").data.responses == -1, letters.isin([8, 9]))


def test_a_missing_code_spares_the_ids():
    coded = LIKERT.mask(LIKERT == 3, -99).assign(id=np.arange(400) - 99)
    fitted = fit(coded, "grm", missing=-99, options=5, max_iterations=1)
    assert_array_equal(fitted.data.responses == -1, LIKERT == 3)
    assert fitted.score_table["id"][0] == "-99"


def test_scores_have_a_row_for_each_row_and_keep_the_ids(command, tmp_path):
    command("fit", AWKWARD / "binary_trailing_empty.csv", "--model", "2pl", "--scores", "all.csv")
    scores = pd.read_csv(tmp_path / "all.csv")
    assert_allclose(scores, np.vstack([fit("binary", "2pl").score_table, [[0, 1]] * 150]))
    command("fit", AWKWARD / "id_column.csv", "--model", "2pl", "--scores", "ids.csv")
    assert list(pd.read_csv(tmp_path / "ids.csv")["id"]) == list(pd.read_csv(AWKWARD / "id_column.csv")["id"])

    gaps, empty = fit("binary_150_empty", "2pl"), pd.read_csv(AWKWARD / "binary_150_empty.csv").isna().all(axis=1)
    assert_array_equal(gaps.statistic("zh_person").isna(), empty)
    assert_array_equal(gaps.score_errors["theta"] == 1, empty)
    assert fit(BINARY.rename(index="p{}".format), "2pl").score_table["row"][2] == "p2"


@pytest.mark.parametrize("name", ["gnumeric.xlsx", "gnumeric.xls", "gnumeric.ods", "openxlsx.xlsx", "haven.sav"])
def test_files_of_other_programs(name):
    fitted = fit(WRITTEN / name, "grm")
    expected = pd.read_csv(WRITTEN / "survey.csv").set_index("id")
    assert_array_equal(fitted.data.responses, expected.fillna(0) - 1)
    assert list(fitted.score_table["id"].astype(int)) == list(expected.index)


def test_spss_declares_missing_values_and_keeps_leading_zeros():
    fitted = fit(WRITTEN / "haven.sav", "grm")
    assert fitted.reading.content()["missing"] == ["8", "9", "97 to 99"]
    assert fitted.score_table["id"][0] == "0001"


def test_parquet(tmp_path):
    survey = pd.read_csv(WRITTEN / "survey.csv", dtype={"id": str, "r2": "Int8"}).astype({"r1": "category"})
    survey.set_index("id").to_parquet(tmp_path / "d.parquet")
    assert fit(tmp_path / "d.parquet", "grm").score_table.equals(fit(WRITTEN / "survey.csv", "grm").score_table)


def test_a_workbook_with_two_tables_is_asked_about():
    with pytest.raises(simstudy.InputError, match="has the sheets First and Second"):
        fit(WRITTEN / "halves.xlsx", "grm")
    assert fit(WRITTEN / "halves.xlsx", "grm", sheet="second").score_table["id"][0] == "0061"


@pytest.mark.parametrize("suffix", ["xlsx", "sav", "parquet"])
def test_a_damaged_file_is_refused(suffix, tmp_path):
    (tmp_path / f"d.{suffix}").write_text("q1,q2\n0,1\n")
    with pytest.raises(simstudy.InputError, match="cannot be read as"):
        fit(tmp_path / f"d.{suffix}", "2pl")


def test_scored_responses_are_not_taken_for_omissions():
    gappy = BINARY.mask(np.random.default_rng(2).random(BINARY.shape) < 0.1)
    assert_same_fit(fit(gappy, "2pl", scoring="omit-as-incorrect"), fit(gappy.fillna(0), "2pl"))
    reversed_by_rule = fit(BINARY, "2pl", scoring=lambda response: 1 - response)
    assert_array_equal(reversed_by_rule.data.responses, 1 - BINARY)


def test_the_manual_shows_the_real_account(command, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    data, line, account = re.findall(r"^```\w+\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[:3]
    (tmp_path / "survey.csv").write_text(data)
    assert command(*line.split()[1:])[1].startswith(account)


def test_a_first_person_with_many_blanks_is_no_title(tmp_path):
    letters = np.random.default_rng(1).choice(list("ABC"), (200, 8))
    letters[0, 3:] = ""
    path = tmp_path / "letters.csv"
    path.write_text("\n".join(",".join(row) for row in letters))
    assert simstudy.fit(path, "nrm", se=False).n_persons == 200
