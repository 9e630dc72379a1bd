"""`gradsense.expect()`."""

import sys

from gradsense.agent.expected import Expectations
from gradsense.cli.probe.watch import Watch, findings_text
from gradsense.display.map_text import STOPS
from gradsense.findings import Finding
from gradsense.source.editing import share_a_line
from gradsense.workspace.probing import expecting

_NO_BACKWARD = "no backward ran in this block, so no gradient was observed"


class Expectation(Watch):
    """Watches a `with` block, and raises AssertionError at its end unless it trained what it should."""

    def __init__(self, trains: object, frozen: object) -> None:
        super().__init__(quiet=True)
        self._expectations = Expectations(trains, frozen)

    def __enter__(self) -> "Expectation":
        self._expectations.note_values()
        super().__enter__()
        caller = sys._getframe(1)
        self._block = self._observation.line(caller.f_code.co_filename, caller.f_lineno)
        self._observation.follow(self._expectations)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        __tracebackhide__ = True  # pytest then shows the user's block
        observation = self._observation
        super().__exit__(kind, error, trace)
        if error is not None:
            return
        outcome, block = self._finished(), self._block
        if outcome.report.backwards:
            breaches = expecting.breaches(outcome, self._expectations, observation.accounts)
            failures = list(expecting.findings(breaches, block, STOPS))
        else:
            failures = [Finding("expect", "error", _NO_BACKWARD, block)]
        if failures:
            # A finding on the same line says why the gradient is lost there, and how to mend it.
            faults = (finding for finding in outcome.findings if finding.severity != "info")
            reasons = [one for one in faults if any(share_a_line(one.span, f.span) for f in failures)]
            raise AssertionError(findings_text(outcome, [*failures, *reasons]).rstrip())
