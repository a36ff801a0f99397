"""Loggers' CSV: words for gaps, rows of units and formats, leading blocks and footers."""

import io

import numpy as np
import pandas as pd
import pytest

from sidecode import files
from sidecode.arrays import as_object
from sidecode_core.errors import InputError

ROWS = {
    "dates": [f"2024-01-{day:02},{day}.5,{day * day}" for day in range(1, 13)],
    "numbers": [f"{day * 7 % 5}.25,{day}.5,{day * day}" for day in range(1, 13)],
    "text": [f"site {day},{day}.5,{day * day}" for day in range(1, 13)],
}
HEADER = "first,level,count"


@pytest.fixture
def load_lines(tmp_path):
    def load_lines(lines, **options):
        (tmp_path / "in.csv").write_text("\n".join(lines) + "\n")
        return files.load(tmp_path / "in.csv", **options)

    return load_lines


@pytest.fixture(params=ROWS)
def rows(request):
    return ROWS[request.param]


def assert_table_equals(dataset, rows):
    """Compare with what pandas reads from the header and `rows` alone."""
    expected = pd.read_csv(io.StringIO("\n".join([HEADER, *rows])))
    assert as_object(dataset).to_csv(float_format="%g") == expected.to_csv(float_format="%g")


def replace_levels(rows, replacements):
    cells = [row.split(",") for row in rows]
    return [
        f"{first},{replacements.get(index, level)},{count}"
        for index, (first, level, count) in enumerate(cells)
    ]


@pytest.mark.parametrize("word", ["MM", "unavailable", "ERR", "No Data", "****", "#REF!"])
@pytest.mark.parametrize("indices", [[0], [11], range(2, 11)])
def test_status_word_among_numbers_is_missing(load_lines, rows, word, indices):
    dataset = load_lines([HEADER, *replace_levels(rows, dict.fromkeys(indices, word))])
    assert_table_equals(dataset, replace_levels(rows, dict.fromkeys(indices, "")))


@pytest.mark.parametrize("word", ["M", "X", "Fail"])
def test_ambiguous_word_among_measurements_is_missing_and_recorded(load_lines, rows, word):
    dataset = load_lines([HEADER, *replace_levels(rows, {0: word, 7: word})])
    assert_table_equals(dataset, replace_levels(rows, {0: "", 7: ""}))
    assert dataset.labels.variables[1].attrs["missing_value_text"] == word


@pytest.mark.parametrize("header", [["site,depth (cm)"], ["site,depth", ",cm"]])
def test_ambiguous_word_among_integers_with_units_is_missing(load_lines, header):
    frame = as_object(load_lines([*header, "a,8", "b,M", "c,9", "d,8"]))
    assert frame.iloc[:, 1].tolist() == [8, pd.NA, 9, 8]


@pytest.mark.parametrize("categories", ["8 9 M 10", "1 2 X 3", "3.5 2.5 Fail 4.0"])
def test_ambiguous_word_among_categories_is_refused(load_lines, categories):
    lines = [f"{category},{index}.25" for index, category in enumerate(categories.split() * 5)]
    with pytest.raises(InputError, match=f"line 4, column 'size': '{categories.split()[2]}'"):
        load_lines(["size,price", *lines])


@pytest.mark.parametrize(
    "words",
    [{3: "Eqp"}, {3: "Ice", 5: "Eqp"}]
    + [dict.fromkeys([3, 5], word) for word in ("T", "<0.5", "Ice", "OL", "ND", "CLM")],
)
def test_word_that_may_be_a_value_needs_a_hint(load_lines, words):
    lines = [HEADER, *replace_levels(ROWS["dates"], words)]
    with pytest.raises(InputError, match=f"line 5, column 'level': '{words[3]}'.*missing="):
        load_lines(lines)
    dataset = load_lines(lines, csv=[f"missing={word}" for word in words.values()])
    assert_table_equals(dataset, replace_levels(ROWS["dates"], dict.fromkeys(words, "")))


@pytest.mark.parametrize(
    ("gap", "text"), [("MM", "mm"), ("M", "M"), ("offline", "offline"), ("-", "-"), ("NA", "NA")]
)
def test_column_without_numbers_is_text(load_lines, gap, text):
    frame = as_object(load_lines(["x,unit", f"1.5,{text}", f"{gap},{text}", f"2.5,{text}"]))
    np.testing.assert_array_equal(frame.x, [1.5, np.nan, 2.5])
    assert frame.unit.tolist() == [text] * 3


def test_column_of_a_declared_missing_word_is_numeric(load_lines):
    frame = as_object(load_lines(["x,tide", "1.5,MM", "2.5,MM"], csv=["missing=MM"]))
    np.testing.assert_array_equal(frame.tide, [np.nan, np.nan])


@pytest.mark.parametrize(
    "description",
    [
        ["5s,14n,10n"],
        ["%s,%.2f,%d"],
        ["string,float64,int"],
        [",-,"],
        [",min,"],
        [",NTU,"],
        ["-,m,-", "A10,F8.2,I5"],
    ],
)
def test_units_and_format_rows_are_not_data(load_lines, rows, description):
    assert_table_equals(load_lines([HEADER, *description, *rows]), rows)


@pytest.mark.parametrize("first_row", ["a,-,", "s,-,-", "a,NA,NA", "a,,", ",,", "a,error,"])
def test_first_row_of_gaps_is_data(load_lines, first_row):
    dataset = load_lines([HEADER, first_row, *ROWS["text"]])
    assert_table_equals(dataset, [first_row.partition(",")[0] + ",,", *ROWS["text"]])


@pytest.mark.parametrize(
    "footer",
    [
        ["# end of export"],
        ["# a, b, c, d, e"],
        ["", "Source: the river authority,,", "Exported 2024-02-01"],
        ["(12 rows affected)"],
        ["-----", "End of data", ",,"],
    ],
)
def test_footer_is_kept_as_an_attribute(load_lines, rows, footer):
    dataset = load_lines([HEADER, *rows, *footer])
    assert_table_equals(dataset, rows)
    assert dataset.labels.attrs[""]["footer"].split() == " ".join(footer).replace(",", " ").split()


def test_footer_under_one_row_is_not_the_header(load_lines):
    frame = as_object(load_lines(["level,count", "1.5,2", "", "End of data"]))
    assert frame.to_dict("list") == {"level": [1.5], "count": [2]}


def test_total_under_dates_is_a_footer(load_lines):
    dataset = load_lines([HEADER, *ROWS["dates"], "Total,84,650"])
    assert_table_equals(dataset, ROWS["dates"])
    assert dataset.labels.attrs[""] == {"footer": "Total 84 650"}


@pytest.mark.parametrize("last_row", ["New York,,", "#4,1.5,2", "Total,1.5,2"])
def test_last_row_under_text_is_data(load_lines, last_row):
    assert_table_equals(load_lines([HEADER, *ROWS["text"], last_row]), [*ROWS["text"], last_row])


@pytest.mark.parametrize("last_rows", [["End Farm,1.5,2"], ["", "A4,1.5,2"], ["#4,1.5,2"]])
def test_last_row_with_values_under_numeric_ids_is_data(load_lines, last_rows):
    frame = as_object(load_lines(["id,level,count", "1,2.5,7", "2,3.5,1", "3,0.5,4", *last_rows]))
    assert frame.id.tolist() == ["1", "2", "3", last_rows[-1].split(",")[0]]


def test_comments_and_repeated_headers_between_rows_are_skipped(load_lines, rows):
    lines = [*["# comment, with a comma"] * 500, HEADER, *rows[:5], "# restart", HEADER, *rows[5:]]
    assert_table_equals(load_lines(lines), rows)


@pytest.mark.parametrize(
    "block",
    [
        ["lat,lon", "48.1,11.6", ""],
        ["lat,lon,zone", "48.1,11.6,GMT", ""],
        ["id,lat,lon,zone", "1,48.1,11.6,GMT", "2,50.1,8.7,GMT", ""],
        ["source,lat,lon,height,zone", "NSRDB,48.1,11.6,520,GMT"],
    ],
)
def test_leading_block_is_the_title(load_lines, rows, block):
    dataset = load_lines([*block, HEADER, *rows])
    assert_table_equals(dataset, rows)
    assert "48.1" in dataset.labels.attrs[""]["title"]


@pytest.mark.parametrize("title", ["# provisional", "Gauge 7,", "Gauge:,seven", "# a, b"])
@pytest.mark.parametrize("header", ["datetime,discharge", "date,number", "time,h"])
def test_names_that_resemble_formats_or_units_are_the_header(load_lines, title, header):
    frame = as_object(load_lines([title, header, "2024-01-01,1.5", "2024-01-02,2.5"]))
    assert (list(frame), len(frame)) == (header.split(","), 2)


def test_row_above_a_repeated_header_is_data(load_lines, rows):
    assert_table_equals(load_lines([HEADER, rows[0], "", HEADER, *rows[1:]]), rows)


def test_second_table_is_refused(load_lines, rows):
    with pytest.raises(InputError, match="line 7"):
        load_lines([HEADER, *rows[:4], "", "other,depth,total", *rows])


def test_empty_cells_are_a_row_only_before_a_data_row(load_lines, rows):
    lines = [HEADER, *rows[:4], ",,", "", ",,", *rows[4:], ",,", "", ",,"]
    assert_table_equals(load_lines(lines), [*rows[:4], ",,", ",,", *rows[4:]])


def test_named_columns_leave_out_title_and_footer(load_lines):
    lines = ["Peak count: 144", HEADER, *ROWS["dates"], "Total,84,650"]
    dataset = load_lines(lines, columns=["level"])
    assert not dataset.labels.attrs
    np.testing.assert_array_equal(dataset.arrays[0], np.arange(1, 13) + 0.5)


@pytest.mark.parametrize("separator", [[], [""]])
def test_short_last_row_under_text_is_data(load_lines, separator):
    lines = ["city,state,level", "Reno,NV,1.5", "Waco,TX,2.5", *separator, "New York,NY"]
    assert as_object(load_lines(lines)).city.tolist() == ["Reno", "Waco", "New York"]


@pytest.mark.parametrize(
    ("key_type", "last_row"),
    [
        ("dates", "today,77.5,3"),
        ("dates", "not synced,77.5,3"),
        ("dates", "#2024-01-13,77.5,3"),
        ("dates", "# 2024-01-13,77.5,3"),
        ("numbers", "Max,77.5,3"),
        ("numbers", "Over Range,Over Range,"),
    ],
)
def test_last_row_that_may_hold_data_is_refused(load_lines, key_type, last_row):
    with pytest.raises(InputError, match="line 14, column 'first'"):
        load_lines([HEADER, *ROWS[key_type], last_row])


def test_text_keys_that_begin_with_a_hash_are_data(load_lines):
    rows = ["# a,,", "# b,1.5,2", "# c,2.5,3", "# d,,"]
    assert_table_equals(load_lines([HEADER, *rows]), rows)


def test_banner_between_rows_is_a_comment(load_lines, rows):
    dataset = load_lines([HEADER, *rows[:5], "*** Logger restarted ***", *rows[5:]])
    assert_table_equals(dataset, rows)
    assert dataset.labels.attrs[""] == {"footer": "*** Logger restarted ***"}


@pytest.mark.parametrize("units", [",degC,hPa", "-,-,-", ",NTU,", ",Celsius,1"])
def test_repeated_units_row_is_skipped(load_lines, rows, units):
    assert_table_equals(load_lines([HEADER, units, *rows] * 3), rows * 3)


def test_repeated_toa5_header_is_skipped(load_lines):
    header = ["TOA5,Buoy,7", HEADER, "TS,Deg C,RN", ",Avg,Smp"]
    assert_table_equals(load_lines([*header, *ROWS["dates"]] * 2), ROWS["dates"] * 2)


def test_row_of_gaps_equal_to_the_units_row_is_data(load_lines):
    rows = ROWS["numbers"]
    dataset = load_lines([HEADER, "-,-,-", *rows[:2], "-,-,-", *rows[2:]])
    assert_table_equals(dataset, [*rows[:2], ",,", *rows[2:]])


@pytest.mark.parametrize(
    ("key_type", "units"),
    [
        ("dates", "UTC,degC,1"),
        ("dates", "date,Celsius,hectopascal"),
        ("dates", "local,Beaufort,okta"),
        ("numbers", "seconds,Celsius,Volts"),
    ],
)
def test_spelled_out_units_are_attributes(load_lines, key_type, units):
    dataset = load_lines([HEADER, units, *ROWS[key_type]])
    assert_table_equals(dataset, ROWS[key_type])
    assert [variable.attrs["units"] for variable in dataset.labels.variables] == units.split(",")


@pytest.mark.parametrize(
    ("key_type", "first_row"),
    [("text", "site 0,OL,SAT"), ("numbers", "OL,SAT,OVF"), ("dates", "today,1,1")],
)
def test_first_row_that_may_hold_readings_is_not_units(load_lines, key_type, first_row):
    with pytest.raises(InputError, match="line 2, column"):
        load_lines([HEADER, first_row, *ROWS[key_type]])
