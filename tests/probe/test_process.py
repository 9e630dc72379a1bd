import os
import sys

import pytest

from gradsense.agent.protocol import Request
from gradsense.probe.process import AgentProcess
from probing import wait_until

pytestmark = pytest.mark.usefixtures("unprivileged")


def test_what_python_prints_before_the_request_arrives_is_passed_on(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("print('customised', flush=True)")
    (tmp_path / "train.py").write_text("")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    process = AgentProcess(sys.executable, str(tmp_path), os.environ["GRADSENSE_CACHE_DIR"], warm=False)
    output = []
    try:
        wait_until(lambda: process.output_tail.endswith("\n"))
        process.begin(Request("script", str(tmp_path / "train.py")), {}, output.append)
        wait_until(lambda: process.status is not None)
    finally:
        process.close()
    assert "".join(output) == "customised\n"
