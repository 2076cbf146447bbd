import pytest

from kit.mending import Folder


@pytest.fixture
def folder(python, tmp_path):
    return Folder(python, tmp_path)
