"""Everything that the processes of one probe have said."""

from typing import Any

from gradsense.agent.flow import joined
from gradsense.facts import Evidence, Observation
from gradsense.facts.timeline import Timeline
from gradsense.findings import Span
from gradsense.probe.decoding import Decoder
from gradsense.probe.report import Ending, Line, ModuleFlow, Progress, Report, TensorFlow
from gradsense.trace import Trace

Message = dict[str, Any]


class Transcript:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        # Ranks see the same faults, and a later word on one is better informed.
        self._observations: dict[tuple[type, Span, str], Observation] = {}
        self._records: list[Message] = []
        self._notes: list[str] = []
        self._forecasts: dict[str, list[Message]] = {}
        self.revision = 0  # counts changes of the evidence
        self.progress: dict[str, Progress] = {}
        self.ends: dict[str, Message] = {}
        self.blocked: list[Message] = []
        self.finished: list[Message] = []  # downloads and kernels
        self._kernel_guard: bool | None = None
        self.wants_cold_start = False

    def hear(self, sender: str, message: Message) -> None:
        match message["kind"]:
            case "fact":
                self.add_fact(message["fact"])
            case "forecast":
                self._forecasts[sender] = message["facts"]
            case "progress":
                at = self.line(message["at"])
                self.progress[sender] = Progress(message["steps"], message["backwards"], at)
            case "end":
                self.ends[sender] = message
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
            case "restart":
                self.wants_cold_start = True

    def add_fact(self, fact: Message) -> None:
        try:
            observation = self._decoder.observation(fact)
            owner = getattr(observation.fact, "owner", "")  # one optimizer can leave out several
            self._observations[type(observation.fact), observation.fact.site, owner] = observation
            self.revision += 1
        except (KeyError, TypeError, AttributeError) as error:  # must not cost the other findings
            self._notes.append(f"gradsense could not read one of its own observations: {error!r}")

    def trust_forecasts(self) -> None:
        """Of the processes that died without a report."""
        for sender in self._forecasts.keys() - self.ends.keys():
            for fact in self._forecasts[sender]:
                self.add_fact(fact)

    def add_record(self, record: Message) -> None:
        self._records.append(record)
        self._notes += record["notes"]

    def line(self, at: tuple[str, int] | None) -> Line | None:
        return (self._decoder.path_of(at[0]), at[1]) if at else None

    @property
    def furthest(self) -> Progress:
        """Of the process that does the training, if there is one."""
        return max(self.progress.values(), key=lambda p: (p.backwards, bool(p.at)), default=Progress())

    @property
    def is_awaiting_ranks(self) -> bool:
        return any(progress.backwards and name not in self.ends for name, progress in self.progress.items())

    def evidence(self) -> Evidence:
        timelines = [self._decoder.decode(Timeline, record["timeline"]) for record in self._trainers()]
        return Evidence("probe", list(self._observations.values()), timelines)

    def report(self, ending: Ending) -> Report:
        records = self._trainers()
        first = records[0] if records else {}
        sites = (site for record in records for site in (*record["backward_sites"], *record["step_sites"]))
        modules = [self._decoder.decode(ModuleFlow, row) for row in joined([r["flow"] for r in records])]
        tensors = tuple(self._decoder.decode(TensorFlow, row) for row in first.get("tensors", ()))
        return Report(
            self.evidence(),
            ending,
            steps=first.get("steps", self.furthest.steps),
            backwards=first.get("backwards", self.furthest.backwards),
            processes=len(records),
            flow=(*modules, *(tensor.as_module() for tensor in tensors if tensor.optimised)),
            tensors=tensors,
            trace=self._decoder.decode(Trace, first.get("trace", {})),
            reached=tuple(dict.fromkeys(self._decoder.decode(Span, site) for site in sites if site)),
            kernel_guard=self._kernel_guard,
            notes=tuple(dict.fromkeys(self._notes)),
        )

    def _trainers(self) -> list[Message]:
        """Launchers and data workers report too, but have nothing to tell."""
        records = [record for record in self._records if record["backwards"] or record["steps"]]
        return sorted(records, key=lambda record: -record["backwards"])
