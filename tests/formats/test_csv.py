"""CSV as people save it gives what a clean file gives, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

from sidecode import files
from sidecode.arrays import as_dataset, as_object
from sidecode_core.errors import InputError

CLEAN = (
    "when,level,count,note\n"
    "2024-01-12T23:30:00,1234.5,12000,dry\n"
    '2024-01-13T00:00:00,-0.25,,"wet, cold"\n'
    "2024-02-01T12:15:00,,7,\n"
)
SEMICOLONS = (
    "when;level;count;note\n"
    "12.01.2024 23:30;1.234,5;12.000;dry\n"
    "13.01.2024 00:00;-0,25;NA;wet, cold\n"
    "01.02.2024 12:15;-;7;\n"
)
AMERICAN = (
    "when,level,count,note\n"
    '1/12/2024 11:30 PM,"1,234.5","12,000",dry\n'
    '1/13/2024 12:00 AM,−2.5E-1,#N/A,"wet, cold"\n'
    "2/1/2024 12:15 PM,NaN,+7,\n"
)
DIALECTS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "american": AMERICAN,
    "tabs": SEMICOLONS.replace(";", "\t").replace("1.234", "1\u00a0234"),
    "bars": SEMICOLONS.replace(";", "|")
    .replace(".01.2024", " Jan 2024")
    .replace(".02.", " February "),
    "spaced": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "utf-16": SEMICOLONS.encode("utf-16"),
    "hint": "sep=;\n" + SEMICOLONS,
    "titles": "Buoy 7, north\nExported:,2024-03-01\n\n" + CLEAN,
    "padded titles": "Buoy 7;;;\n;;;\n" + SEMICOLONS,
    "a small table above": "lat,lon,height,id\n52.5,13.4,38,1\n\n" + CLEAN,
    "units": CLEAN.replace("note\n", "note\n,[m],,\n"),
    "units and dashes": CLEAN.replace("note\n", "note\n--,mg/m^3,-,-\n"),
    "toa5": '"TOA5","Buoy","CR1000","7","Std.32","CPU:a.CR1","5678","Hourly"\n'
    + CLEAN.replace("note\n", 'note\n"TS","Deg C","",""\n"","Avg","Tot","Smp"\n'),
    "a rule": CLEAN.replace("note\n", "note\n----,-----,-----,----\n"),
    "no units": CLEAN.replace("note\n", "note\n-,-,-,-\n"),
    "empty rows and columns": SEMICOLONS.replace("\n", ";;\n\n") + ";;;;;\n",
    "short rows": CLEAN.replace("7,\n", "7"),
    "end of the day": CLEAN.replace("13T00", "12T24"),
}


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "in.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return files.load(path, **options)

    return load


@pytest.fixture
def written(tmp_path):
    def written(dataset):
        files.save(dataset, tmp_path / "out.csv")
        return (tmp_path / "out.csv").read_bytes().decode()

    return written


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_comes_out_plain(load, written, dialect):
    dataset = load(DIALECTS[dialect])
    assert dataset.labels.names == ["level", "count"]
    assert written(dataset) == CLEAN


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"a","b"\n"1",2.5,3\n"2",4,5\n', ",a,b\n1,2.5,3\n2,4,5\n"),
        ("price\n2,5\n3\n1,25\n", "price\n2.5\n3\n1.25\n"),
        ("a b\n1 200\n2 300\n", "a,b\n1,200\n2,300\n"),
        ('x\n1\n""\n\n2\n', "x\n1\nNaN\nNaN\n2\n"),
        ("x\n1.5\n\n2.5\n\n\n", "x\n1.5\nNaN\n2.5\n"),
        ("x\r\r\n1.5\r\r\n2.5\r\r\n", "x\n1.5\n2.5\n"),
        ("x\n1.05\n1.5\n1.50\n", "x\n1.05\n1.5\n1.5\n"),
        ("x\n0\n0.0\n1.5\n", "x\n0\n0\n1.5\n"),
        ("x\n1.000000000000000056e-01\n0.200000000000000000\n", "x\n0.1\n0.2\n"),
        ("s1,1.5\ns2,2\n", "column_1,column_2\ns1,1.5\ns2,2\n"),
        ("# a, b\n# c\nx,y\n1,2\n", "x,y\n1,2\n"),
        ("# x y\n1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n", "x,y\n1.0,2.0\n3.0,4.0\n"),
        ("# x\n1 2.5\n2 4\n", "#,x\n1,2.5\n2,4\n"),
        (
            "time,wind\nUTC,m s-1\n2024-01-01,2\n2024-01-02,3\n",
            "time,wind\n2024-01-01,2\n2024-01-02,3\n",
        ),
        (
            "Price,Close,Close\nTicker,A,B\nDate,,\n2024-01-02,1.5,\n",
            "Date,Close A,Close B\n2024-01-02,1.5,\n",
        ),
        (",,t,t\n,,min,max\nsite,day,,\ns,1,2,3\n", "site,day,t min,t max\ns,1,2,3\n"),
        ("1.5,2\n3,4\n", "column_1,column_2\n1.5,2\n3,4\n"),
        ("a  b\n 1   2.5\n10   3\n", "a,b\n1,2.5\n10,3\n"),
        ("a,b\n1.5,2,\n3,4,\n", "a,b\n1.5,2\n3,4\n"),
        ("Date;Time;x\n31/03/04;18.00.00;1\n", "Date,Time,x\n2004-03-31,18:00,1\n"),
        ("year,month,x\n2024,01,1\n2024,02,2\n", "year,month,x\n2024,1,1\n2024,2,2\n"),
    ],
)
def test_other_layouts(load, written, content, expected):
    assert written(load(content)) == expected


@pytest.mark.parametrize(
    "content",
    [
        "zip,x\n00501,1\n10001,2\n",
        "big,x\n9007199254740993,1\n,2\n",
        "bigger,x\n123456789012345678901234567890,1\n1,2\n",
        "mixed,x\n9007199254740993,1\n1.5,2\n",
        "id,x\n1,1\n2,1\n3,1\nA4,2\n",
        "id,x\n12E3,1\n1204,2\n",
        "code,x\n1.1,1\n1.10,2\n",
        "firmware,x\n1.1,1\n1.10,2\n1.2,3\n",
        "amount,x\n12345678901234561.25,1\n",
        "amount,x\n1234567890123456.7,1\n",
        "ratio,x\n0.12345678901234567890121,1\n",
        "0,1\n0,1\n2,3\n",
        "time,x\n1700000000.123456789,1\n",
        "a,b\n1,2\nNaN,NaN\n",
        "alarm,x\nnone,1\nnone,2\n",
        "name,unit,x\ndepth,m,\nwidth,m,1\nage,s,2\n",
        "country,x\nNA,1\nFR,2\n",
        "country,2019,2020\nFR,1,2\nDE,3,4\n",
        "x\n0.1\nNaN\n0.30000000000000004\n-0.0\n1e+300\ninf\n",
        "t,x\n2024-01-01T00:00:00.123456789,1\n,2\n",
        "t,x\n1500-01-01,1\n",
        "lap,x\n1:23.45,1\n2:03.10,2\n",
        "slot,x\n2024-01-01 10:00-11:00,1\n2024-01-01 15:00-16:00,2\n",
        "t,x\n2024-01-01T10:00:00+05:30,1\n",
        "t,x\n2024-03-31T01:00:00+01:00,1\n2024-03-31T03:00:00+02:00,2\n",
        'note,x\n"two\nlines, ""quoted""",1\n é ,2\n',
    ],
)
def test_nothing_is_bent(load, written, content):
    assert written(load(content)) == content


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("d,x\n01/02/2024,1\n03/04/2024,2\n", "line 2.*day or its month"),
        ("d,x\n13/02/2024,1\n14/02/2024,1\n02/15/2024,2\n", "line 4.*no date"),
        ("d,x\n31/01/66,1\n", "century"),
        ("d,x\n2024-01-01T10:00Z,1\n2024-01-01T11:00,1\n", "line 3.*time zone"),
        ("a;b\n1.234;1\n2.500;2\n", "line 2.*decimals or thousands"),
        ("time;b\n18.30;1,360\n", "line 2.*--csv decimal-comma"),
        ("a;b\n52.5;1,360\n", "line 2.*--csv decimal-comma"),
        ('a,b\n"1,234",1\n', "decimals or thousands"),
        ("a,b\nabout 1,1\n2,2\n3,3\n", "line 2.*'about 1' is not a number"),
        ("d,x\n2024-01-01,1\nTotal,3\n2024-01-02,2\n", "line 3.*'Total' is not a date"),
        ("site,x\na,calm\nb,\nc,1\nd,2\ne,3\n", "line 2.*'calm' is not a number"),
        ("a,b\n1,2\n3,4,5\n5,6\n7,8\n", "line 3 has 3 cells"),
        ("a,b\n1.5,2,3\n4.5,5,6\n", "line 2 has 3 cells"),
        ('a,b\n1,"2\n3,4\n', "line 2.*quotes"),
        ("a,b\n1,2.5,\n2,4,\n3,1,\n", "cell that has no name"),
        ("a,a\n1,2\n", "two columns are named 'a'"),
        ("T (°C),b\n1,2\n".encode("cp1252"), "not UTF-8.*--csv cp1252"),
        ("a\n3.3333333333333333333\n", "column 'a'.*--csv round-to-float64"),
        ("a,b\n", "no rows"),
        ("\n", "empty"),
        ("a,b\nx,y\n", "no numbers"),
    ],
)
def test_refusals_name_the_cause(load, content, cause):
    with pytest.raises(InputError, match=cause):
        load(content)


@pytest.mark.parametrize(
    ("content", "hint", "expected"),
    [
        ("d,x\n01/02/2024,1\n", "day-first", "d,x\n2024-02-01,1\n"),
        ("d,x\n01/02/2024,1\n", "month-first", "d,x\n2024-01-02,1\n"),
        ("d,x\n24-01-02,1\n", "year-first", "d,x\n2024-01-02,1\n"),
        ("d,x\n13/02/2024,1\n", "month-first", "d,x\n2024-02-13,1\n"),
        ("a\n3.3333333333333333333\n", "round-to-float64", "a\n3.3333333333333335\n"),
        ("a;b\n1,360;2\n", "decimal-comma", "a,b\n1.36,2\n"),
        ("a;b\n1,360;2,5\n", "decimal-point", "a,b\n1360,2.5\n"),
        ("T (°C),b\n1,2\n".encode("cp1252"), "cp1252", "T (°C),b\n1,2\n"),
        ("T (°C),b\n1,2\n", "cp1252", "T (°C),b\n1,2\n"),
    ],
)
def test_a_hint_settles_what_the_file_leaves_open(load, written, content, hint, expected):
    assert written(load(content, csv=[hint])) == expected


@pytest.mark.parametrize("hints", [["dmy"], ["hex"], ["day-first", "month-first"]])
def test_what_is_no_hint_is_refused(load, hints):
    with pytest.raises(InputError, match="--csv"):
        load(CLEAN, csv=hints)


@pytest.mark.parametrize("note", ["dry", '"dry"', '"wet, cold"', '"two\nlines"', '5" pipe'])
def test_lines_are_counted_alike_by_either_reader(load, note):
    content = f"Buoy 7\r\n\r\nx,note\r\n1,{note}\r\n\r\n , \r\n2,\r\n3,\r\n"
    frame = as_object(load(content))
    assert (frame.x.tolist(), frame.note[0]) == ([1, pd.NA, 2, 3], note.strip('"'))
    with pytest.raises(InputError, match=f"line {content.count(chr(10)) + 1}, column 'x'"):
        load(content + "four,\r\n")


def test_a_decimal_mark_that_only_one_late_cell_shows(load):
    values = load("x;y\n" + "1,234;1\n" * 1000 + "1,234;1\n1,5;1\n").arrays[0]
    assert values[[0, -1]].tolist() == [1.234, 1.5]


def test_unix_time_that_a_float_holds_is_a_moment(load):
    labels = load("time,x\n1700000000.1234567,1\n1700000001.500000000,2\n").labels
    assert labels.times[1] == np.datetime64("2023-11-14T22:13:21.5")


def test_text_is_no_formula_and_yet_exact(load, written):
    notes = ["=1+1", "@me", "-x", "'=1", "'quoted'", "-", "\tx", "a\rb"]
    frame = pd.DataFrame({"=name": notes, "x": np.full(len(notes), -1.5)})
    content = written(as_dataset(frame))
    assert not [line for line in content.splitlines() if line[0] in "=@\t" or line[:2] == "-x"]
    kept = as_object(load(content))
    pd.testing.assert_frame_equal(kept, frame)


@pytest.mark.parametrize("cell", ["20", "20.5", "", str(2**63 - 1), str(2**64 - 1)])
def test_batch_of_a_feed_is_typed_as_a_whole_file_is(load, written, cell):
    content = f"level,x\n1.5,7\n2.5,{cell}\n"
    batch, whole_file = (as_object(load(content, growing=growing)) for growing in (True, False))
    pd.testing.assert_frame_equal(batch, whole_file)
    assert batch.x.dtype.kind in ("f" if "." in cell else "iu")
    assert written(load(content, growing=True)) == content


def test_a_buoys_two_commented_rows_are_names_and_units(load):
    rows = "".join(f"2024 01 12 23 {10 * at % 50:02} {at + 0.5} 1013.{at}\n" for at in range(9))
    labels = load("#YY  MM DD hh mm WSPD PRES\n#yr  mo dy hr mn m/s hPa\n" + rows).labels
    assert [(it.name, it.attrs["units"]) for it in labels.measured] == [
        ("WSPD", "m/s"),
        ("PRES", "hPa"),
    ]


@pytest.mark.parametrize("cells", ["12 1.50 NA", "8 M 9", "2024-01-01 2024-01-02"])
def test_text_hint_reads_a_column_verbatim(load, cells):
    content = "a=b,x\n" + "".join(f"{cell},1.5\n" for cell in cells.split())
    frame = as_object(load(content, csv=["text=a=b", "text=absent"]))
    assert frame["a=b"].tolist() == cells.split()


def test_named_column_overrides_text_hint(load):
    dataset = load("a,x\n1.50,2\n", csv=["text=a"], columns=["a"])
    assert dataset.arrays[0].tolist() == [1.5]
