"""The tests of the guard and of kills cannot harm the machine, whoever starts them."""

import os

import pytest

from probing import launch

pytestmark = pytest.mark.usefixtures("unprivileged")


def test_neither_the_test_nor_its_probe_has_the_rights_of_root(tmp_path):
    assert os.getuid() != 0 and not os.access("/dev", os.W_OK, effective_ids=True)
    code = """
        import os
        print(0 in (os.getuid(), os.geteuid()), os.access("/dev", os.W_OK))
        try:
            os.setuid(0)
        except PermissionError:
            print("and no way back")
    """
    assert launch(tmp_path, code).output == "False False\nand no way back\n"
