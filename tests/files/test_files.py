import numpy as np
import pandas as pd
import pytest

import simstudy
from simstudy.files import table

DATA = simstudy.generate(model="grm", N=120, J=5, options=3, omission_rate=0.05).responses.astype("Int32")
CSV = DATA.to_csv(index=False)
FORMS = {
    "semicolons": DATA.astype(float).to_csv(index=False, sep=";", decimal=",").encode(),
    "tabs in UTF-16": DATA.to_csv(index=False, sep="\t").encode("utf-16"),
    "BOM and CRLF": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows text": CSV.replace("item1", "größe").encode("cp1252"),
    "title": b"Wave 1,,,,\n\n" + CSV.encode() + b",,,,\n\n",
    "sep line": b"sep=;\n" + CSV.replace(",", ";").encode(),
    "no header": DATA.to_csv(index=False, header=False).encode(),
    "numbered header": DATA.set_axis(range(5), axis=1).to_csv(index=False).encode(),
    "row names": DATA.to_csv(na_rep="NA").encode(),
    "R's write.table": DATA.to_csv(sep=" ", na_rep="NA", index_label=False).encode(),
    "id": DATA.assign(ID=[f"p{row}" for row in range(120)]).to_csv(index=False).encode(),
    "numbered persons": DATA.assign(number=range(120)).to_csv(index=False).encode(),
    "a total": DATA.assign(score=DATA.sum(axis=1)).to_csv(index=False).encode(),
    "remarks": DATA.assign(remarks="late").to_csv(index=False).encode(),
    "trailing comma": CSV.replace("\n", ",\n").encode(),
    "codes from 1": (DATA + 1).to_csv(index=False).encode(),
    "letters": DATA.astype(object).replace({0: "A", 1: "b", 2: "C"}).to_csv(index=False).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_same_fit(form, tmp_path):
    (tmp_path / "data.csv").write_bytes(FORMS[form])
    fit, clean = simstudy.fit(tmp_path / "data.csv", "grm"), simstudy.fit(DATA, "grm")
    assert (fit.log_likelihood, len(fit.scores)) == (
        clean.log_likelihood,
        120 + (form == "title"),
    )  # Its last row is empty.


def with_cell(value):
    data = DATA.astype(object)
    data.iloc[6, 2] = value
    return data.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "model", "message"),
    [
        (with_cell(-99), "grm", "data.csv:8 (row 7), column item3: -99 is not a response code"),
        (with_cell(9), "grm", "data.csv:8 (row 7), column item3: 9 looks like a stray code"),
        (with_cell(1.5), "grm", "1.5 is not a response code"),
        (with_cell("yes"), "grm", "yes is not a response code"),
        (CSV, "2pl", "2 is not a response: 2pl expects 0 to 1"),
        (CSV, "sirt-mm", "0 is not an attempt"),
        ((DATA + 1).to_csv(index=False), "sirt-mm", "Set attempts to 2"),
        (CSV + "1,1\n", "grm", "data.csv:122 has 2 cells"),
        (CSV.replace("item2", "item1"), "grm", "more than one column named item1"),
        ("", "grm", "no rows of data"),
        (with_cell(3), "grm", "column item3: 3 looks like a stray code, since no other item has it"),
        ((DATA + 1).to_csv(index=False) + "1,0,1,1,1\n", "grm", "column item2: 0 looks like a stray code"),
        (DATA.assign(sum=DATA.sum(axis=1) + 1).to_csv(index=False), "grm", "sum is not named like the other columns"),
        (DATA.assign(item6="late").to_csv(index=False), "grm", "column item6: late is not a response code"),
        (DATA.to_csv() + "Mean,1,1,1,1,1\n", "grm", "Mean looks like a summary"),
    ],
    ids=range(15),
)
def test_a_bad_file_gets_its_place_value_and_way_out(text, model, message, command, tmp_path):
    (tmp_path / "data.csv").write_text(text)
    status, output, errors = command("fit", "data.csv", "--model", model)
    assert (status, output) == (2, "")
    assert message in errors


@pytest.mark.parametrize("data", [np.zeros(5), [[0, 1], [1]], pd.DataFrame({"a": [0, -1], "b": [1, 0]})])
def test_bad_arrays_are_refused(data):
    with pytest.raises(simstudy.InputError):
        simstudy.fit(data, "2pl")


@pytest.mark.parametrize("cells_at_once", [1, 6, 100])
def test_a_frame_of_mixed_types_keeps_each_cell_in_its_place(cells_at_once, monkeypatch):
    monkeypatch.setattr(table, "CELLS_AT_ONCE", cells_at_once)
    columns = {
        "a": [0, 1, 2],
        "b": [3, 1, 0],
        "c": [7, 7, 8],
        "d": [0.5, np.nan, 1],
        "e": list("xyx"),
        "f": list("zzy"),
    }
    frame = pd.DataFrame(columns | {"g": pd.array([1, None, 2]), "h": [4, 5, 6]}, pd.Index(list("pqr"), name="id"))
    read = table.frame_table("the data", frame)
    assert read.names == ["id", *"abcdefgh"]
    written = ["p,q,r", "0,1,2", "3,1,0", "7,7,8", "0.5,,1", "x,y,x", "z,z,y", "1,,2", "4,5,6"]
    assert [",".join(read.texts(column)) for column in range(9)] == written
