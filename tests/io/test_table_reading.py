import csv
import io
from contextlib import nullcontext
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phytomass.core.errors import InputError
from phytomass.io.settings import FileSettings
from phytomass.io.table_files import read_table, write_csv
from tests.field.loading import plots, targets

CLEAN = "id,agb,type\n007,1234.5,Köln\n7,23.5,oak\n1.1,0,oak\n1.10,8,oak\n"
SEMICOLONS = "id;agb;type\n007;1234,5;Köln\n7;23,5;oak\n1.1;0;oak\n1.10;8;oak\n"
EXPECTED = {"007": 1234.5, "7": 23.5, "1.1": 0, "1.10": 8}
SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "quoted after a space": CLEAN.replace(",oak", ', "oak"'),
    "title": "Survey, 2021\nagb\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "header case": CLEAN.replace("id,agb", " ID,Agb "),
    "blank rows": CLEAN.replace("\n7", "\n\n  \n,,\n7") + "\n\n",
    "blank last rows": CLEAN + "\n,,\n",
    "a row of spaces": CLEAN.replace("\n7", "\n , , \n7"),
    "units": CLEAN.replace("type\n", "type\n,Mg/ha,\n"),
    "total and note": CLEAN + "Total,1266,\nSource: our survey\n",
    "trailing separators": CLEAN.replace("oak", "oak,").replace("Köln", "Köln,"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": SEMICOLONS.replace("1234,5", "1.234,5"),
    "thousands spaces": SEMICOLONS.replace("1234,5", "1\u00a0234,5"),
    "full-width digits": CLEAN.replace("23.5", "２３.５"),
}


def column(path, kind="numbers", **keys):
    return getattr(read_table(FileSettings(path=path, **keys), ["v"]), kind)("v")


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(write, way):
    loaded = plots(write(SAVED[way]), predictors=["type"])
    assert targets(loaded) == EXPECTED
    assert list(loaded.predictors["type"]) == ["Köln", "oak", "oak", "oak"]


@pytest.mark.parametrize(
    ("word", "encodings"),
    [
        *[(word, ["cp1252", "utf-8"]) for word in ["Hêtre", "Köln", "Höhe", "m²", "°C"]],
        *[(word, ["cp1252", "utf-16-le"]) for word in ["Fläche", "björk", "kg/há", "São João"]],
        *[(word, ["gb18030", "utf-8-sig", "utf-16"]) for word in ["马尾松", "柏木", "样地"]],
        pytest.param("杉木", ["gb18030"], marks=pytest.mark.xfail(reason="valid UTF-8 too")),
    ],
)
def test_encodings(write, word, encodings):
    for encoding in encodings:
        path = write(f"id,v\nA,{word}\nB,oak\n", encoding=encoding)
        assert list(column(path, "names")) == [word, "oak"]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        (["oak", "栎"], "utf-8"),
        (["oak", "Açaí"], "cp1252"),
        (["oak"] * 300 + ["Föhre"], "cp1252"),
        (["杉木", "马尾松", "柏木"], "gb18030"),
    ],
)
def test_encodings_of_names_that_repeat(write, words, encoding):
    rows = "".join(f"P{number},{word},1.5\n" for number, word in enumerate(words * 20))
    assert list(column(write("id,v,agb\n" + rows, encoding=encoding), "names")) == words * 20


def test_a_first_accent_far_down_is_never_garbled(write):
    text = "id,v\n" + f"{'a long plot name ' * 20},oak\n" * 7000 + "last,Hêtre\n"
    for encoding in ("utf-8", "cp1252"):
        assert column(write(text, encoding=encoding), "classes")[-1] == "Hêtre"


@pytest.mark.parametrize("ending", ["", '"never closed'])
def test_a_long_cell_is_read_and_the_csv_limit_is_put_back(write, ending):
    limit = csv.field_size_limit()
    path = write(f'id,v,outline\nA,1,"{"1 2," * limit}"\n{ending}')
    with pytest.raises(InputError, match="row 3: a quotation") if ending else nullcontext():
        assert list(column(path)) == [1]
    assert csv.field_size_limit() == limit


def test_text_after_a_closing_quote_stays_in_its_cell(write):
    assert list(column(write('v,w\n"Big" oak,1\n"ash" ,2\n'), "names")) == ["Big oak", "ash"]


def test_missing_value_codes_do_not_turn_classes_into_numbers(write):
    table = read_table(FileSettings(path=write("v,w\n-9,1\n-9,NA\noak,NA\n"), missing=-9))
    assert (table.is_numeric("v"), table.is_numeric("w")) == (False, True)


@pytest.mark.parametrize("header", ["ID3", "BM", "MZ", '"id"'])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_any_first_word_is_text(write, header, encoding):
    assert list(column(write(f"{header},v\nA,1\n", encoding=encoding))) == [1]


def test_cells_of_several_lines_keep_the_row_numbers(write):
    top = '"Survey\nof 2021"\nid,v,"note\n(free)"\n'
    rows = 'A,1,"two\nlines"\nB,2\n' * 6000
    assert list(column(write(top + rows))) == [1, 2] * 6000
    assert list(column(write(top + "A,1,\nB,2,\n"))) == [1, 2]
    with pytest.raises(InputError, match="row 12003, column 'v': 'x'"):
        column(write(top + rows + "C,x,\n"))


@pytest.mark.parametrize("negative", ["(1,234.5)", "1,234.5-", " (1234.5) "])
def test_accountants_negatives_name_their_key(write, negative):
    path = write(f'id,agb,v\nA,1,"{negative}"\nB,2,(2)\nC,3,0.5\n')
    with pytest.raises(InputError, match=r"row 2, column 'v'.* is ambiguous.*accounting = true"):
        plots(path, predictors=["v"])
    loaded = plots(path, predictors=["v"], accounting=True)
    assert list(loaded.predictors["v"]) == [-1234.5, -2, 0.5]


def test_a_guessed_encoding_is_recorded(write, notes):
    column(write("id,v\nA,Hêtre\n", encoding="cp1252"), "names")
    assert "read as cp1252" in notes.decisions[0]


def test_a_named_encoding(write):
    path = write("id,v\nA,сосна\n", encoding="cp1251")
    assert list(column(path, "names", encoding="cp1251")) == ["сосна"]
    with pytest.raises(InputError, match="not text in utf-8"):
        column(path, encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('w,v\n1.5,"1,234"\n', 1234),
        ("w;v\n1,5;1,234\n", 1.234),
        ("w;v\n1,5;1.234\n", 1234),
        ("w;v\n1.5;1.234\n", 1.234),
        ("w,v\n1,1.234\n", 1.234),
        ("w;v\n1;1,234\n1;0,5\n", 1.234),
    ],
)
def test_the_rest_of_the_file_settles_a_decimal_mark(write, text, expected):
    assert column(write(text))[0] == expected


@pytest.mark.parametrize("text", ['w,v\n1,"1,234"\n', "w;v\n1;1,234\n", "w;v\n1.5;1,234\n"])
def test_an_ambiguous_number_names_the_key(write, text):
    with pytest.raises(InputError, match=r"row 2.*'1,234' is ambiguous.*decimal"):
        column(write(text))
    assert column(write(text), decimal=",") == [1.234]
    assert column(write(text), decimal=".") == [1234]


def test_mixed_date_spellings(write):
    spellings = ["2021-04-23", "23/04/2021", "23.4.21", "2021/4/23", "23 Apr 2021", "20210423"]
    spellings += [
        "April 23 2021",
        "44309",
        "2021-04-23T10:00:00Z",
        "1619179200000",
        "2021年4月23日",
    ]
    days = column(write("v\n" + "\n".join(spellings)), "dates")
    assert list(days) == [np.datetime64("2021-04-23")] * len(spellings)


def test_day_and_month_are_never_guessed(write):
    with pytest.raises(InputError, match=r"'03/04/2021' is ambiguous.*date_order"):
        column(write("v\n03/04/2021\n"), "dates")
    march = np.datetime64("2021-03-04")
    assert column(write("v\n03/04/2021\n"), "dates", date_order="month-first") == [march]
    assert column(write("v\n03/04/2021\n03/23/2021\n"), "dates")[0] == march
    for wrong in ["23/03/2021\n03/23/2021", "April 2021", "2021-13-01"]:
        with pytest.raises(InputError, match="not a date"):
            column(write(f"v\n{wrong}\n"), "dates")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,agb\n", "no rows"),
        ("id,agb,agb\nA,1,2\n", "2 columns called 'agb'"),
        ("id,agb\nA,1\nB,23,5\n", "row 3: 3 cells"),
        ("id,agb,note\nA,1,\nB,23,5,\n", "row 3: 4 cells"),
        ('id,agb,note\nA,1,"open\nB,2,\n', "row 2: a quotation mark"),
        ('id,agb,note\nA,1,"\nB,2,\nC,3,"\n', "row 2: a quotation mark"),
        ("Title\n\nid,agb\nA,1\n\nB,about 5\n", "row 6, column 'agb': 'about 5' is not a number"),
        ("id,agb\nA,inf\n", "not a finite number"),
        ("id,agb\nA,1e999\n", "not a finite number"),
        ("plot,abg\nA,1\n", r"no column 'id'.*\n.*no column 'agb'"),
    ],
)
def test_broken_files_name_the_row(write, text, message):
    with pytest.raises(InputError, match=message):
        plots(write(text))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".gpkg"])
def test_damaged_and_missing_files(write, tmp_path, suffix):
    with pytest.raises(InputError, match="does not exist"):
        plots(tmp_path / f"plots{suffix}")
    with pytest.raises(InputError, match="readable"):
        plots(write("damaged", f"plots{suffix}"))


def test_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "plots.xlsx"
    book.active.append(["Read me"])
    sheet = book.create_sheet("2021")
    rows = [["Title"], [], ["ID", "agb", "day", "site"], ["007", 1.234, datetime(2021, 4, 3), "N"]]
    for row in [*rows, [7, "23,5", "2021-04-03"]]:
        sheet.append(row)
    sheet.merge_cells("D4:D5")
    book.save(path)
    loaded = plots(path, date="day", group="site")
    assert targets(loaded) == {"007": 1.234, "7": 23.5}
    assert set(loaded.table["date"]) == {pd.Timestamp("2021-04-03")}
    assert list(loaded.table["group"]) == ["N", "N"]
    book.copy_worksheet(sheet)["B4"] = 5
    book.save(path)
    with pytest.raises(InputError, match=r"several sheets.*2021, 2021 Copy"):
        plots(path)
    assert targets(plots(path, sheet="2021 copy"))["007"] == 5


def test_parquet_and_frames(tmp_path):
    frame = pd.DataFrame({"id": list(EXPECTED), "agb": list(EXPECTED.values())}, index=[9, 9, 2, 1])
    frame.to_parquet(tmp_path / "plots.parquet")
    for source in (
        tmp_path / "plots.parquet",
        frame,
        frame.set_index("id"),
        frame.convert_dtypes(),
    ):
        assert targets(plots(source)) == EXPECTED


def test_formulas_are_escaped_and_nothing_else(tmp_path):
    risky, plain = ["=1+1", "+A1", "-A1", "@SUM(1)", " =2", "\tx"], ["-5", "-", "a=b", "<b>", "007"]
    frame = pd.DataFrame({"=name": risky + plain, "n": -1.5})
    write_csv(frame.assign(kind=frame["=name"].astype("category")), tmp_path / "out.csv")
    header, *rows = csv.reader(io.StringIO((tmp_path / "out.csv").read_text()))
    assert header == ["'=name", "n", "kind"]
    assert rows == [[text, "-1.5", text] for text in [f"'{text}" for text in risky] + plain]


@given(
    values=st.lists(st.integers(-(10**8), 10**8), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    grouped=st.booleans(),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_numbers_survive_any_dialect(
    tmp_path_factory, values, separator, mark, grouped, quoting, line_end, encoding
):
    marks = str.maketrans(".,", ".," if mark == "." else ",.")
    texts = [format(value / 100, ",.2f" if grouped else ".2f").translate(marks) for value in values]
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=line_end)
        writer.writerows([["name", "v"], *(["plot", text] for text in texts)])
    assert list(column(path)) == [value / 100 for value in values]


@given(st.binary(max_size=40) | st.text('01.,;"-\n\r\t eA', max_size=40).map(str.encode))
def test_any_content_is_read_or_refused(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(b"id,agb\n" + content)
    try:
        table = plots(path).table
    except InputError:
        return
    assert ((table["target"] >= 0) | (table["status"] == "no target")).all()


def test_codes_are_cleared_throughout_a_long_file(write):
    values = column(write("name,v\n" + "a long plot name,1.5\nanother,-9\n" * 8000), missing=-9)
    assert (np.nansum(values), np.isnan(values).sum()) == (12_000, 8000)


def test_plots_are_not_taken_for_units_or_totals(write):
    path = write("quality,id,agb,type\ngood,A,,oak/pine\ngood,B,1,oak\naverage,C,2,\n")
    assert list(targets(plots(path))) == ["A", "B", "C"]
