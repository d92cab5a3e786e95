"""Lists of members, in the forms that people save."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from data.samples import load, written

from jgnnmi import InputError
from jgnnmi.data.tables.members import member_mask

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


@pytest.mark.parametrize(
    "text",
    [
        '"","x"\n"1",1e+05\n"2",13\n',
        '"x"\n"1" 100000\n"2" 13\n',
        ",0\n0,100000\n1,13\n",
        ",id\n1,100000\n3,13\n",
        "0,100000\n1,13\n",
        ",id,label,age\n1,100000,b,20\n3,13,b,4\n",
        "id;member\n10;0\n100000;1\n12;0\n13;1\n",
        ",0\n10,False\n100000,True\n12,False\n13,True\n",
        "id,is_member\n10,N\n100000,Y\n13,y\n",
        "id,set\n10,test\n100000,Train\n13,train\n",
        "id,split\n10,test\n100000,train\n12,val\n13,train\n",
    ],
)
def test_members_as_r_and_pandas_save_them(text):
    assert member_mask(load(), written(text)).tolist() == [False, True, False, True]


def test_members_as_arrays_and_in_doubt():
    for array in ([100000, 13], ["100000", "13"], [False, True, False, True], [[1e5], [13.0]]):
        np.save("members.npy", array)
        assert member_mask(load(), "members.npy").tolist() == [False, True, False, True]
    for text in (
        "id,used\n10,0\n12,1\n13,1",
        "10,12\n13,100000",
        "10,0\n12,1\n13,1",
        "id,member\n10,ja\n12,nein",
        "id,group\n10,in\n12,out",
        "id,set\n10,train\n12,holdout",
    ):
        with pytest.raises(InputError, match=r"marks the members|one node id a line"):
            member_mask(load(), written(text))


def test_ids_are_not_taken_for_comments_nor_a_header_for_an_id(small, tmp_path):
    (tmp_path / "members").write_text('# a comment\n#4\n"#7"\n')
    tagged = dataclasses.replace(small, ids=[f"#{row}" for row in range(200)])
    assert np.flatnonzero(member_mask(tagged, tmp_path / "members")).tolist() == [4, 7]
    pd.Series([7, 4]).to_csv(tmp_path / "members", index=False)
    with pytest.raises(InputError, match="header that pandas writes"):
        member_mask(small, tmp_path / "members")


@pytest.mark.parametrize(
    "text",
    ["4\n7", "\ufeffNode ID\r\n 7 \r\n\r\n4.0\r\n", "My list\nid;\n4;\n7;", '# kept\n"4"\n7'],
)
def test_lists_of_members_as_people_save_them(small, tmp_path, text):
    (tmp_path / "members.csv").write_text(text)
    assert np.flatnonzero(member_mask(small, tmp_path / "members.csv")).tolist() == [4, 7]


@pytest.mark.parametrize("mark", ["", "test"])
def test_a_split_column_that_marks_no_member_makes_none(small, tmp_path, mark):
    (tmp_path / "ids.csv").write_text(f"id,split\n4,{mark}\n7,{mark}\n9,{mark}\n")
    with pytest.raises(InputError, match="if split marks the members"):
        member_mask(small, tmp_path / "ids.csv")
