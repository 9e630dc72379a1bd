"""Everything that the processes of one probe have said, and what the verdicts make of their traces."""

from typing import Any

from gradsense.agent.flow import joined
from gradsense.agent.protocol import Request
from gradsense.facts import Evidence, Observation
from gradsense.facts.timeline import Timeline
from gradsense.findings import Span
from gradsense.probe import guesses
from gradsense.probe.decoding import Decoder
from gradsense.probe.report import (
    Ending,
    Line,
    ModelGuess,
    ModuleFlow,
    Progress,
    Report,
    ShortDerivative,
    TensorFlow,
)
from gradsense.probe.starved import starving_stops, with_cuts
from gradsense.trace import Trace
from gradsense.verdicts.claims import Claim
from gradsense.verdicts.precedence import claims_of

Message = dict[str, Any]

_UNREADABLE = (KeyError, TypeError, AttributeError)


def _key(observation: Observation) -> tuple[type, Span, str]:
    fact = observation.fact
    return type(fact), fact.site, getattr(fact, "owner", "")  # one optimizer can leave out several


def _shown(row: Message) -> Message:
    """The row without the keys that a report has no use for."""
    return {key: value for key, value in row.items() if key not in ("sharded", "ever_nonzero")}


class Transcript:
    def __init__(self, decoder: Decoder, request: Request | None = None) -> None:
        self._decoder, self._request = decoder, request
        # Ranks see the same faults, and a later word on one is better informed.
        self._observations: dict[tuple[type, Span, str], Observation] = {}
        self._records: list[Message] = []
        self._notes: list[str] = []
        self._snapshots: dict[str, Trace] = {}  # the latest of each process
        self._early: dict[str, list[Observation]] = {}  # the final claims of each of them
        self.revision = 0  # counts changes of the evidence
        self.progress: dict[str, Progress] = {}
        self.ends: dict[str, Message] = {}
        self.blocked: list[Message] = []
        self.finished: list[Message] = []  # downloads and kernels
        self._kernel_guard: bool | None = None
        self._used: dict[str, None] = {}
        self._guess: ModelGuess | None = None
        self.wants_cold_start = False

    def hear(self, sender: str, message: Message) -> None:
        """Takes in one message from a process."""
        match message["kind"]:
            case "fact":
                self.add_fact(message["fact"])
            case "trace":
                self._snapshots[sender] = trace = self._trace(message["trace"])
                early = [seen for claim in claims_of(trace) if claim.is_final for seen in claim.observations]
                self.revision += early != self._early.get(sender, [])
                self._early[sender] = early
            case "progress":
                at = self.line(message["at"])
                self.progress[sender] = Progress(message["steps"], message["backwards"], at)
            case "end":
                self.ends[sender] = message
                self._early.pop(sender, None)
                if message["record"]:
                    self.add_record(message["record"])
            case "note":
                self._notes.append(message["text"])
            case "blocked":
                self.blocked.append(message)
            case "finished":
                self.finished.append(message)
            case "guard":
                self._kernel_guard = message["kernel"]
            case "used":
                self._used[self._decoder.path_of(message["path"])] = None
            case "guess":
                self._guess = ModelGuess(message["init"], message["input"], self.line(message["at"]))
            case "restart":
                self.wants_cold_start = True

    def add_fact(self, fact: Message) -> None:
        try:
            self._observe(self._decoder.observation(fact))
        except _UNREADABLE as error:
            self._could_not_read(error)

    def judge_unfinished(self) -> None:
        """Judges each process that died without a report by the last trace that it sent."""
        for sender in self._snapshots.keys() - self.ends.keys():
            self._judge(self._snapshots[sender])

    def add_record(self, record: Message) -> None:
        """Takes in what a process reports at its end, and judges its trace."""
        trace = self._trace(record["trace"])
        starving = starving_stops(trace, self._judge(trace))
        cuts = {label: record["trace"]["stops"][number]["site"] for label, number in starving.items()}
        flow = [with_cuts(row, cuts) for row in record["flow"]]
        tensors = [with_cuts(row, cuts) for row in record["tensors"]]
        self._records.append({**record, "trace": trace, "flow": flow, "tensors": tensors})
        self._notes += record["notes"]

    def _trace(self, data: Message) -> Trace:
        try:
            return self._decoder.decode(Trace, data)
        except _UNREADABLE as error:
            self._could_not_read(error)
            return Trace()

    def _judge(self, trace: Trace) -> list[Claim]:
        claims = claims_of(trace)
        for claim in claims:
            for observation in claim.observations:
                self._observe(observation)
        return claims

    def _observe(self, observation: Observation) -> None:
        self._observations[_key(observation)] = observation
        self.revision += 1

    def _could_not_read(self, error: Exception) -> None:
        """Notes a message that cannot be decoded, so that it does not cost the other findings."""
        self._notes.append(f"gradsense could not read one of its own observations: {error!r}")

    def line(self, at: tuple[str, int] | None) -> Line | None:
        return (self._decoder.path_of(at[0]), at[1]) if at else None

    @property
    def furthest(self) -> Progress:
        """The progress of the process that does the training, if there is one."""
        return max(self.progress.values(), key=lambda p: (p.backwards, bool(p.at)), default=Progress())

    @property
    def is_awaiting_ranks(self) -> bool:
        return any(progress.backwards and name not in self.ends for name, progress in self.progress.items())

    def evidence(self) -> Evidence:
        timelines = [self._decoder.decode(Timeline, record["timeline"]) for record in self._trainers()]
        early = {_key(seen): seen for observations in self._early.values() for seen in observations}
        observations = list((early | self._observations).values())
        if self._lacks_data:
            observations = list(guesses.without_data(observations))
        elif self._request and self._is_of_a_model:
            observations = list(guesses.of_model(observations, self._request))
        return Evidence("probe", observations, timelines)

    def report(self, ending: Ending) -> Report:
        records = self._trainers()
        first = records[0] if records else {}
        sites = (site for record in records for site in (*record["backward_sites"], *record["step_sites"]))
        rows = joined([record["flow"] for record in records])
        rows = [{**row, "parameters": list(map(_shown, row["parameters"]))} for row in rows]
        modules = [self._decoder.decode(ModuleFlow, row) for row in rows]
        tensors = tuple(self._decoder.decode(TensorFlow, _shown(row)) for row in first.get("tensors", ()))
        trace = first.get("trace", Trace())
        return Report(
            self.evidence(),
            ending,
            steps=first.get("steps", self.furthest.steps),
            backwards=first.get("backwards", self.furthest.backwards),
            processes=len(records),
            flow=(*modules, *(tensor.as_module() for tensor in tensors if tensor.optimised)),
            tensors=tensors,
            trace=guesses.made_up(trace) if self._lacks_data or self._is_of_a_model else trace,
            reached=tuple(dict.fromkeys(self._decoder.decode(Span, site) for site in sites if site)),
            short_derivatives=tuple(
                self._decoder.decode(ShortDerivative, row) for row in first.get("short_derivatives", ())
            ),
            kernel_guard=self._kernel_guard,
            notes=tuple(dict.fromkeys(self._notes)),
            used=tuple(self._used),
            guess=self._guess,
        )

    @property
    def _lacks_data(self) -> bool:
        return any(end.get("is_guessing") for end in self.ends.values())

    @property
    def _is_of_a_model(self) -> bool:
        return self._request is not None and self._request.kind == "model"

    def _trainers(self) -> list[Message]:
        """The records of the processes that trained, the busiest first."""
        # Launchers and data workers report too.
        records = [record for record in self._records if record["backwards"] or record["steps"]]
        return sorted(records, key=lambda record: -record["backwards"])
