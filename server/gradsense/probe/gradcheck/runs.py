"""The processes of a gradcheck: one baseline, and a fork of it or a new run for each trial.

Each run is a probe of its own, with its own scratch folder, guards and keeper.
"""

import json
import math
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from gradsense.agent.gradcheck.orders import Order, order_path, tape_path
from gradsense.facts.graph import Cut
from gradsense.findings import Span
from gradsense.probe.decoding import Decoder
from gradsense.probe.gradcheck.results import CheckedBackward, Departure, Gradcheck, Undecided
from gradsense.probe.gradcheck.search import FaultSearch, RecordedStep, TrialReading
from gradsense.probe.process import AgentProcess
from gradsense.probe.report import Progress, Report
from gradsense.probe.run import Launch, Observer, ignore
from gradsense.probe.transcript import Message

_WARM_UP = 2  # steps, after which a layer that starts as zeros passes a gradient
_MOST_BACKWARDS = 8
_POLL_SECONDS = 0.002
_NOT_DETERMINISTIC = (
    "the program is not deterministic: with the same weights and seeds, {}. Seed every generator that it "
    "makes, and keep the clock out of the step"
)


class _Run:
    def __init__(self, launch: Launch, observer: Observer, task: Message, tape: str = "") -> None:
        self._launch, self._cancel = launch, observer.cancel
        self.process = AgentProcess(
            launch.python,
            launch.folder,
            launch.request.store,
            warm=False,
            hashes_alike=True,
            variables=launch.variables,
        )
        self._task, self._tape = task, tape
        self._unread: list[Message] = []
        self._orders = 0
        self.error = ""

    def __enter__(self) -> "_Run":
        try:
            if self._tape:
                shutil.copyfile(self._tape, tape_path(self.process.scratch))
            self.process.begin(
                self._launch.request._replace(seed=0, gradcheck=self._task), self._launch.texts, ignore
            )
        except BaseException:
            self.process.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.process.close()

    def order(self, order: Order | None) -> None:
        path = order_path(self.process.scratch, self._orders)
        self._orders += 1
        Path(f"{path}.part").write_text(json.dumps(order))
        os.replace(f"{path}.part", path)

    def next(self, *kinds: str, seconds: float = math.inf) -> Message | None:
        """The next message of these kinds. None if the program has ended, or `seconds` have passed."""
        began = time.monotonic()
        while True:
            has_ended = self.process.status is not None
            self._unread += (message for _, message in self.process.messages())
            while self._unread:
                message = self._unread.pop(0)
                self.error = message.get("error") or self.error
                if message["kind"] in kinds:
                    return message
            if self._cancel and self._cancel.is_set():
                raise Undecided("the probe was cancelled")
            if has_ended or time.monotonic() - began > seconds:
                return None
            if time.monotonic() - began > self._launch.timeout:
                raise Undecided(f"a run took over {self._launch.timeout:g} s; raise --timeout")
            time.sleep(_POLL_SECONDS)


class _Trials:
    """Those of one backward."""

    def __init__(
        self, launch: Launch, observer: Observer, baseline: _Run, message: Message, site: Span | None
    ) -> None:
        self._launch, self._observer, self._baseline, self._site = launch, observer, baseline, site
        self._patience = 10 + 50 * message["seconds"]  # a fork has one thread
        self.forks: bool = message["can_fork"]
        self.readings: dict[Order, TrialReading | None] = {}

    def begin(self, loss: float, tolerance: float) -> None:
        """Makes sure that a trial which moves nothing repeats the baseline. Raises Undecided."""
        while not (reading := self._run(Order())) or not abs(reading.loss - loss) <= tolerance:
            if not self.forks:
                seen = f"one run gave the loss {loss:.6g} and another {reading.loss:.6g}" if reading else ""
                raise Undecided(
                    _NOT_DETERMINISTIC.format(seen or "a second run did not come to the same step")
                )
            self.forks = False  # the step may need a thread, a file's position or another process
        self.readings[Order()] = reading

    def read(self, order: Order) -> TrialReading:
        if order not in self.readings:
            self.readings[order] = self._run(order)
        reading = self.readings[order]
        if reading is None or not math.isfinite(reading.loss):
            raise Undecided("with slightly other weights, the step takes another path or has no finite loss")
        return reading

    def _run(self, order: Order) -> TrialReading | None:
        at = self._site and (self._site.path, self._site.line)
        self._observer.on_progress(Progress(at=at, trials=len(self.readings) + 1))
        if self.forks:
            self.forks = False  # unless it answers in time: a late answer would be taken for the next one's
            self._baseline.order(order)
            message = self._baseline.next("reading", seconds=self._patience)
            self.forks = message is not None
        else:
            tape = tape_path(self._baseline.process.scratch)
            with _Run(self._launch, self._observer, {"order": order}, tape) as rerun:
                message = rerun.next("reading")
        if message is None or message["loss"] is None:
            return None
        return TrialReading(
            message["loss"],
            dict(message["claimed"]),
            dict(message["given"]),
            message["moved"],
            dict(message["inputs"]),
        )


def gradcheck(launch: Launch, observer: Observer, report: Report) -> Gradcheck:
    """`report` is of a probe of the same launch, and says how far to go."""
    checked: list[CheckedBackward] = []
    try:
        for backward in _each_backward(launch, observer, report):
            checked.append(backward)
    except (Undecided, OSError) as error:  # a full disk must not cost the probe its findings
        return Gradcheck(tuple(checked), str(error))
    return Gradcheck(tuple(checked))


def _each_backward(launch: Launch, observer: Observer, report: Report) -> Iterator[CheckedBackward]:
    backwards = [backward for backward in report.trace.backwards if backward.accumulates]
    places, calls = len({backward.site for backward in backwards}), sum(one.calls for one in backwards)
    if report.failure or report.ending == "autograd-error":
        raise Undecided("the program did not run through")
    if not places:
        raise Undecided("the program made no call of `backward`")
    if report.processes > 1:
        raise Undecided("the program trains in several processes; run it in one")
    per_round = calls * len(report.trace.optimizers) // report.steps if report.steps else places
    skipped = max(0, min(_WARM_UP * per_round, calls // 2, calls - places))
    decoder, sites, count = Decoder(launch.as_named), set[Span | None](), 0
    observer.on_progress(Progress(trials=0))
    with _Run(launch, observer, {"skipped": skipped}) as baseline:
        for _ in range(calls - skipped):
            if not (message := baseline.next("baseline", "passed")):
                break
            if message["kind"] == "baseline":
                if (count := count + 1) > _MOST_BACKWARDS:
                    raise Undecided(f"only the first {_MOST_BACKWARDS} different losses were checked")
                site = decoder.decode(Span, message["site"])
                sites.add(site)
                recorded = decoder.decode(
                    RecordedStep, {name: message[name] for name in RecordedStep._fields}
                )
                recorded = recorded._replace(stops=tuple(_as_seen(stop, report) for stop in recorded.stops))
                trials = _Trials(launch, observer, baseline, message, site)
                yield _judged(CheckedBackward(site, "undecided", unseen=message["unseen"]), recorded, trials)
                baseline.order(None)
            elif message["is_repeat"] and len(sites) >= places:
                break
    if len(sites) < places:
        if baseline.error:
            raise Undecided(f"its own run of the program failed with {baseline.error.splitlines()[0]}")
        raise Undecided(f"it could record a step for only {len(sites)} of {places} calls of `backward`")


def _as_seen(stop: Departure, report: Report) -> Departure:
    """A separate pass is a mere trip if the probe has found that its cut costs something, such as a term."""
    cuts = (fact.site[:2] for fact, *_ in report.evidence.observations if isinstance(fact, Cut))
    is_fault = stop.kind == "separate-pass" and stop.site and stop.site[:2] in cuts
    return stop._replace(kind="trip") if is_fault else stop


def _judged(result: CheckedBackward, recorded: RecordedStep, trials: _Trials) -> CheckedBackward:
    slopes = [leaf.gradient for leaf in recorded.leaves]
    try:
        if not all(map(math.isfinite, (recorded.loss, *slopes))):
            raise Undecided("the loss or its gradient is not finite")
        if not any(slopes):
            raise Undecided("no parameter that the step is seen to use gets a gradient")
        trials.begin(recorded.loss, max(1e-5, recorded.precision) * (abs(recorded.loss) + sum(slopes)))
        result = FaultSearch(recorded, trials.read).run(result)
    except Undecided as error:
        result = result._replace(reason=str(error))
    return result._replace(method="fork" if trials.forks else "rerun", trials=len(trials.readings))
