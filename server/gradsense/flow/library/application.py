"""One call of a custom Function."""

from gradsense.flow.places import Site
from gradsense.flow.values import Class, Const, Data, Function, Instance, Map, Seq, Value


class Application:
    never_saves = False  # forward saves nothing, and hands its context to no other code
    began = 0  # when we started to read backward

    def __init__(self, cls: Class, site: Site, context: Instance, arguments: list[Value], open: bool) -> None:
        self.cls = cls
        self.site = site
        self.context = context
        context.assigned_at = {}
        self.arguments = arguments
        self.open = open  # how many arguments there are is unknown
        self.stand_ins: list[Value] = []
        self.factors: set[Data] = set()  # the two tensors whose product is the output
        self.names: list[str] = []
        self.forward_callees: list[tuple[Instance | Data, Site]] = []
        self.backward_callees: list[tuple[Instance | Data, Site]] = []
        self.always_none: dict[int, Site] = {}  # slots, and a return that leaves them empty

    def name(self, position: int) -> str:
        return self.names[position] if position < len(self.names) else f"argument {position + 1}"


def is_no_tensor(value: Value) -> bool:
    return type(value) in (Const, Seq, Map, Instance, Function) or (
        type(value) is Data and value.kind == "plain"
    )
