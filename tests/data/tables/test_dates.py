"""Dates in any usual spelling become days, and ambiguous ones are refused."""

import datetime

import pandas as pd
import pytest
from data.samples import NODES, PLAIN_NODES, load, load_plain, written

from jgnnmi import InputError

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


def dates(cells, **settings):
    days = load_plain(PLAIN_NODES.assign(age=cells * 2), **settings).features[:2, 0]
    return pd.to_datetime(days, unit="D", origin="1899-12-30").strftime("%Y-%m-%d").tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["24-01-13", "23-12-05"],
        ["24/1/13 08:00", "23/12/5 09:30"],
        ["24.01.13", "23.12.05"],
        ["24-Jan-13", "23-Dec-05"],
    ],
)
def test_a_short_year_may_come_first(cells):
    assert dates(cells, date_order="ymd") == ["2024-01-13", "2023-12-05"]


def test_a_short_year_at_either_end_needs_the_order():
    with pytest.raises(InputError, match="'24-01-13', whose order is not clear"):
        dates(["24-01-13", "23-12-05"])
    assert dates(["24-01-13", "23-12-05"], date_order="dmy") == ["2013-01-24", "2005-12-23"]
    assert dates(["99-01-13", "03-12-05"]) == ["1999-01-13", "2003-12-05"]


@pytest.mark.parametrize(
    "cells", [["13/05/55", "16/05/77"], ["13-May-55", "16-May-77"], ["May 13, 55", "May 16, 77"]]
)
def test_a_century_in_doubt(cells):
    with pytest.raises(InputError, match=r"row 2: .*55', whose century .* --first_year"):
        dates(cells)
    assert dates(cells, first_year=1925) == ["1955-05-13", "1977-05-16"]
    assert dates(cells, first_year=1970) == ["2055-05-13", "1977-05-16"]


def test_a_word_among_dates_is_an_error_wherever_it_stands():
    with pytest.raises(InputError, match="row 2: day is 'soon', which is no date"):
        load_plain(PLAIN_NODES.assign(day=["soon", "2024-01-13", "2024-01-14", "2024-01-15"]))


DAYS = pd.to_datetime(["2024-01-13", "2024-02-01", "2024-02-01", "1999-12-05"])

SERIALS = [45304, 45323, 45323, 36499]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%Y/%m/%d",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%Y-%m-%dT00:00:00Z",
        "%a, %d %b %Y 00:00",
    ],
)
def test_dates_in_any_spelling_are_a_spreadsheets_serial_numbers(spelling):
    graph = load(written(NODES.assign(age=DAYS.strftime(spelling)).to_csv(index=False)))
    assert graph.features[:, 0].tolist() == SERIALS


def test_dates_of_frames_and_workbooks_and_dates_in_doubt():
    NODES.assign(age=DAYS).to_excel("nodes.xlsx", index=False)
    for nodes in (
        "nodes.xlsx",
        NODES.assign(age=DAYS),
        NODES.assign(age=DAYS.date),
        NODES.assign(age=SERIALS),
    ):
        assert load(nodes).features[:, 0].tolist() == SERIALS
    unclear = NODES.assign(day=["01/02/2024", "03/04/2024", "05/06/2024", ""])
    with pytest.raises(InputError, match=r"'01/02/2024', whose order is not clear.* dmy or mdy"):
        load(unclear)
    assert [load(unclear, date_order=o).features[0, 1] for o in ("dmy", "mdy")] == [45323, 45293]
    with pytest.raises(InputError, match="row 2: day is '01/13/2024', which is no date like the"):
        load(NODES.assign(day=["13/01/2024", "01/13/2024"] * 2))
    with pytest.raises(InputError, match="name the column in ignore_columns"):
        load(NODES.assign(version=["1.2.10", "1.2.11", "2.0.10", "3.1.12"]))
    assert datetime.date(1899, 12, 30) + datetime.timedelta(SERIALS[0]) == DAYS[0].date()


def test_dates_in_digits_alone_are_read_only_on_request():
    nodes = NODES.assign(age=DAYS.strftime("%Y%m%d").astype(int))
    with pytest.raises(InputError, match="may be a date or a number; give --date_order=ymd"):
        load(nodes)
    assert load(nodes, numeric_columns="age").features.min() > 1e7
    assert load(nodes, date_order="ymd").features[:, 0].tolist() == SERIALS
    with pytest.raises(InputError, match="row 4: age is '19991299', which is no date"):
        load(nodes.replace(19991205, 19991299), date_order="ymd")


def test_dates_are_declared_by_a_range_and_their_order():
    nodes = NODES.assign(age=DAYS.strftime("%d/%m/%Y"))
    schema = {"classes": ["thé", "b"], "ranges": {"age": [36000, 46000]}}
    assert load(nodes, schema=schema, date_order="dmy").inferred == ()
    assert load(nodes, schema=schema).inferred and load(nodes, date_order="dmy").inferred[1:]
