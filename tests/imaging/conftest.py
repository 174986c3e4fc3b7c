import pytest
from command_line import said


@pytest.fixture
def wattsplit(tmp_path, monkeypatch):
    """Runs a command line in a folder of its own, and returns what it said."""
    monkeypatch.chdir(tmp_path)
    return said
