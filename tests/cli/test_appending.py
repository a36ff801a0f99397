"""`send --append`, as a logger's script would run it."""

from pathlib import Path

import pandas as pd
import pytest

import sidecode
from sidecode.feed.stream import Stream


@pytest.fixture
def append(attempt, served, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))

    def append(text, *flags, path="batch.csv"):
        if text:
            Path(path).write_text(text)
        return attempt("send", path, "--append", "--as", "log", "--lossless", *flags)

    return append


@pytest.fixture
def stored(run):
    def stored():
        run("get", "log", "-o", "log.csv")
        return Path("log.csv").read_text().split()

    return stored


def test_a_batch_may_have_empty_columns_or_another_order(append, stored):
    for text in (
        "day,t,n,sky,seen,note\n2024-01-01,1.5,3,wet,2023-05-06,\n",
        "day,t,n,sky,seen,note\n2024-01-02,2,,,,late\n",
        "n,t,seen,day,note,sky\n5,4,,2024-01-03,,dry\n",
    ):
        assert append(text).err == ""
    assert stored()[1:] == [
        "2024-01-01,1.5,3,wet,2023-05-06,",
        "2024-01-02,2,,,,late",
        "2024-01-03,4,5,dry,,",
    ]


@pytest.mark.parametrize(
    "cells",
    [
        ["sky", "wet", "none", "-", "NA", ""],
        ["id", "1", "", "2.5"],
        ["time", "1700000000", "1700000000.5"],
        ["station", "0123", "1234", ""],
        ["note", "late", "42", "2.0", "-0"],
        ["c", "A1", "12", "1.50", "inf", "2024-01-01", "007", "1e3"],
        ["c", "none", "fault", "3.0"],
    ],
)
def test_a_label_is_kept_whatever_it_looks_like_alone(append, stored, cells):
    for cell in cells[1:]:
        assert append(f"{cells[0]},t\n{cell},1\n").err == ""
    assert stored()[1:] == [f"{cell},1" for cell in cells[1:]]


def test_a_word_for_a_gap_is_kept_beside_numbers_in_a_text_column(append, stored):
    append("status,t\nok,1\n")
    append("status,t\n4,2\nnone,3\n")
    assert stored()[1:] == ["ok,1", "4,2", "none,3"]


def test_a_measurement_that_is_none_in_every_row_is_a_gap():
    with sidecode.trial_stream(lossless=True) as stream:
        for row in ({"id": 1, "t": 1.5, "n": 2.5}, {"id": 2.0, "t": 3.5, "n": None}):
            stream.send(pd.DataFrame([row]))
    expected = pd.DataFrame({"id": [1, 2], "t": [1.5, 3.5], "n": [2.5, None]})
    pd.testing.assert_frame_equal(stream.result, expected)


def test_columns_that_are_not_named_may_come_and_go(append, stored):
    for row in ("1,2,", "3,,", "4,5,wet"):
        assert append(f"t,n,sky\n{row}\n", "--column", "t").err == ""
    assert stored() == ["t", "1", "3", "4"]


def test_what_does_not_fit_is_refused_and_nothing_is_dropped(append, stored):
    append("t,sky,note\n1,,a\n")
    assert "--csv text=" in append("t,sky,note\n2,wet,a\n").err
    assert "without the column 'sky'" in append("t,note\n2,a\n").err
    assert "cannot append" in append("t,sky,note,more\n2,,a,b\n").err
    assert stored() == ["t,sky,note", "1,,a"]


def test_a_refusal_names_the_column_that_differs(append):
    append("sky,a,b,c,d,e\nwet,1,2,3,4,5\n")
    assert "append f (int64" in append("sky,a,b,c,d,e,f\nwet,1,2,3,4,5,6\n").err
    with sidecode.trial_stream(lossless=True) as stream:
        stream.send(pd.DataFrame({"sky": ["wet"], "a": [1.5]}))
        with pytest.raises(sidecode.InputError, match="'sky': the feed keeps it as text"):
            stream.send(pd.DataFrame({"sky": [0.5], "a": [1.5]}))


@pytest.mark.parametrize("was_stored", [True, False])
@pytest.mark.parametrize("others", [[], ["2"]])
def test_a_command_that_was_cut_is_typed_again(append, stored, monkeypatch, was_stored, others):
    store = Stream._store

    def cut(*given):
        if was_stored:
            store(*given)
        raise sidecode.UnavailableError("cut")

    with monkeypatch.context() as patch:
        patch.setattr(Stream, "_store", cut)
        assert append("t\n1\n").status == 1
    for value in others:
        append(f"t\n{value}\n", path="other.csv")
    assert "no array named 'late'" in append(None, "--side", "late").err
    assert append(None).err == ""
    assert stored()[1:] == (["1", *others] if was_stored else [*others, "1"])


@pytest.mark.parametrize("step", ["print", "second attempt"])
def test_killed_command_stores_its_file_once(append, stored, monkeypatch, step):
    store = Stream._store

    def kill(*_):
        raise KeyboardInterrupt

    def store_and_kill(*arguments):
        store(*arguments)
        kill()

    if step == "second attempt":  # Another file takes the position in the first attempt's key.
        with monkeypatch.context() as patch:
            patch.setattr(Stream, "_store", kill)
            assert append("t\n1\n").status == 130
    append("t\n2\n", path="other.csv")
    with monkeypatch.context() as patch:
        if step == "print":
            patch.setattr("sidecode_cli.sending.print_report", kill)
        else:
            patch.setattr(Stream, "_store", store_and_kill)
        assert append("t\n1\n" if step == "print" else None).status == 130
    assert append(None).err == ""
    assert stored()[1:] == ["2", "1"]
    append(None)  # The last command completed, so this one is a new append.
    assert stored()[1:] == ["2", "1", "1"]


def test_integers_stay_integers_until_a_fraction_follows(append, admin):
    for cell in ("1", "", "3"):
        assert append(f"t,n\n0.5,{cell}\n").err == ""
    pd.testing.assert_series_equal(
        admin.get("log")["n"], pd.Series([1, None, 3], None, "Int64", "n")
    )
    append("t,n\n0.5,4.5\n")
    pd.testing.assert_series_equal(admin.get("log")["n"], pd.Series([1, None, 3, 4.5], name="n"))


def test_each_row_keeps_its_utc_offset(append, stored):
    times = ["2024-03-31T00:00:00+01:00", "2024-03-31T01:00:00+01:00"]
    times += ["2024-03-31T03:00:00+02:00", "2024-03-31T04:00:00Z", "2024-03-31T01:00:00-09:30"]
    for time in times:
        assert append(f"time,t\n{time},1\n").err == ""
    assert stored()[1:] == [f"{time},1" for time in times]


def test_local_times_do_not_join_those_with_a_zone(append):
    append("time,t\n2024-01-01T02:00+01:00,1\n")
    assert "time zone" in append("time,t\n2024-01-01T03:00,1\n").err


def test_a_hint_reaches_the_reader(append, stored):
    assert "--csv day-first" in append("day,t\n01/02/2024,1\n").err
    append(None, "--csv", "day-first")
    assert stored()[1:] == ["2024-02-01,1"]


@pytest.mark.parametrize("word", ["none", "error", "unknown"])
def test_word_in_a_column_without_numbers_is_refused_unless_declared(append, stored, word):
    for cell in ("", "NA", "-", ""):
        assert append(f"t,c\n1,{cell}\n").err == ""
    assert f"cannot append '{word}'" in append(f"t,c\n2,{word}\n").err
    assert append(None, "--csv", f"missing={word}").err == ""
    assert append("t,c\n3,1.5\n").err == ""
    assert append(f"t,c\n4,{word}\n").err == ""
    assert stored()[1:] == [*["1,"] * 4, "2,", "3,1.5", "4,"]


def test_text_hint_types_an_empty_first_column(append, stored):
    assert append("t,c\n1,\n", "--csv", "text=c").err == ""
    for cell in ("none", "12", "error"):
        assert append(f"t,c\n1,{cell}\n").err == ""
    assert stored()[1:] == ["1,", "1,none", "1,12", "1,error"]


@pytest.mark.parametrize("has_config_directory", [True, False])
def test_rerun_after_chmod_stores_once(append, stored, monkeypatch, tmp_path, has_config_directory):
    def kill(*_):
        raise KeyboardInterrupt

    if not has_config_directory:
        (tmp_path / "config").write_text("A file, so no directory can be created here.")
    with monkeypatch.context() as patch:
        patch.setattr("sidecode_cli.sending.print_report", kill)
        assert append("t\n1\n").status == 130
    Path("batch.csv").chmod(0o600)
    assert append(None).err == ""
    assert stored()[1:] == ["1"]
    assert not list(Path().glob(".sidecode-*"))


def test_append_is_refused_if_no_resume_key_can_be_written(append, stored, monkeypatch):
    def fail(*_):
        raise PermissionError

    append("t\n1\n")
    monkeypatch.setattr("sidecode_cli.tickets._write_key", fail)
    assert "cannot write a resume key" in append("t\n2\n").err
    assert stored()[1:] == ["1"]
