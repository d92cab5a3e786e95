import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    """The tests write their files by short relative names, which the errors then quote."""
    monkeypatch.chdir(tmp_path)
