"""A probe of code that runs in this very process."""

import linecache
import os
import sys
from typing import Any

from gradsense.agent.compilation import EagerExecution
from gradsense.agent.expected import Expectations, Expected
from gradsense.agent.failures import causes
from gradsense.agent.recording.recorder import Recorder
from gradsense.agent.user_code import is_user_file
from gradsense.findings import Span
from gradsense.probe.decoding import Decoder
from gradsense.probe.report import Account
from gradsense.probe.transcript import Transcript
from gradsense.source.text import Source
from gradsense.workspace.probing.job import Job, Outcome
from gradsense.workspace.probing.prober import assess
from gradsense.workspace.workspace import Workspace


class InProcessProbe:
    """Records from `start` to `finish`. It stops nothing and redirects nothing."""

    def __init__(self) -> None:
        self._cells: dict[str, Source] = {}
        self._decoder = Decoder(self._name)
        self._transcript = Transcript(self._decoder)
        self._expectations: Expectations | None = None
        self.accounts: list[tuple[Expected, Account]] = []  # once it has finished
        self._eager = EagerExecution()
        self._recorder = Recorder(is_user_file, self)

    def fact(self, fact: dict[str, Any]) -> None:
        self._transcript.add_fact(fact)

    def backward(self, site: object) -> None:
        pass

    step = backward

    def start(self) -> None:
        self._eager.start()
        self._recorder.install()

    def follow(self, expectations: Expectations) -> None:
        """Has an account given of each of these parameters."""
        self._expectations = expectations
        self._recorder.follow({named.label: named.part for named in expectations.named})

    def line(self, filename: str, number: int) -> Span:
        text = linecache.getline(filename, number).rstrip()
        return Span(self._name(filename), number, len(text) - len(text.lstrip()) + 1, number, len(text) + 1)

    def finish(self, error: BaseException | None) -> Outcome:
        try:
            explained = any(self._recorder.explain(cause) for cause in causes(error))
            # The program goes on after the block, so nothing can be said never to happen.
            self._transcript.add_record(self._recorder.finish(False))
            if self._expectations and error is None:
                expected = self._expectations.parameters()
                accounts = self._recorder.accounts([one.parameter for one in expected])
                decoded = (self._decoder.decode(Account, account) for account in accounts)
                self.accounts = list(zip(expected, decoded, strict=True))
        finally:
            self._recorder.uninstall()
            self._eager.stop()
        report = self._transcript.report(
            "autograd-error" if explained else "crashed" if error else "finished"
        )
        if error and not explained:
            report = report._replace(failure=f"The watched code raised {type(error).__name__}.")
        workspace = Workspace().variant(self._cells.values())
        try:
            return assess(Job("", folder=os.getcwd()), workspace, [], report)
        finally:
            workspace.shut_down()

    def _name(self, filename: str) -> str:
        """A file's path; for a notebook's cell, the name that IPython shows, such as In[3]."""
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        _, name = (shell and shell.compile.format_code_name(filename)) or (None, None)
        if name is None and os.path.isfile(filename):
            return os.path.abspath(filename)
        name = name or filename
        self._cells[name] = Source(name, "".join(linecache.getlines(filename)))
        return name
