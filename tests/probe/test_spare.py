"""The warm process that waits for the next probe."""

import os
import tempfile

import pytest

from gradsense.probe.launcher import Launcher
from probing import launch, wait_until

pytestmark = pytest.mark.usefixtures("unprivileged")

IS_WARM = "import sys; print('torch' in sys.modules)"


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def test_a_spare_serves_the_next_probe_unless_the_program_sets_variables_for_torch(project, scratch):
    root = project.write({"p/settings.py": "import os; os.environ['OMP_NUM_THREADS'] = '1'"}).root / "p"
    launcher = Launcher(os.environ["GRADSENSE_CACHE_DIR"], spare_seconds=600)
    try:
        assert not os.listdir(scratch)
        assert launch(root, IS_WARM, launcher=launcher).output == "False\n"
        saving = "; import numpy, torch; torch.save(1, 'a.pt'); numpy.savetxt('a.txt', [torch.load('a.pt')])"
        assert launch(root, IS_WARM + saving, launcher=launcher).output == "True\n"
        assert sorted(os.listdir(root)) == ["settings.py", "train.py"]
        code = "import settings, sys; cold = 'torch' not in sys.modules; import torch; "
        assert (
            launch(root, code + "print(cold, torch.get_num_threads())", launcher=launcher).output
            == "True 1\n"
        )
    finally:
        launcher.close()
    assert not os.listdir(scratch)


def test_an_idle_spare_is_released(project, scratch):
    launcher = Launcher(os.environ["GRADSENSE_CACHE_DIR"], spare_seconds=0.5)
    assert launch(project.root, IS_WARM, launcher=launcher).output == "False\n"
    wait_until(lambda: not os.listdir(scratch))
    launcher.close()
