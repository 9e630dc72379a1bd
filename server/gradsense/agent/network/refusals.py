"""Saying what was kept from the network."""

from __future__ import annotations

import errno

from ..protocol import Scratch
from ..user_code import user_place

_MOST_NOTES = 20  # from one process
_HOW_TO_ALLOW = "To allow it, pass --allow-network."


class Refused(PermissionError):
    """An OSError, which clients and programs already expect from a network."""


class Refusals:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._said: set[str] = set()

    def refuse(self, what: str) -> Refused:
        self._note(f"The probe refused {what}{user_place()}: it lets only reads through. {_HOW_TO_ALLOW}")
        return Refused(errno.EPERM, f"gradsense refused {what}. {_HOW_TO_ALLOW}")

    def refuse_native(self, address: str, program: str) -> None:
        self._note(
            f"The probe refused a connection to {address} from native code in `{program}`: it cannot tell "
            f"whether that only reads. {_HOW_TO_ALLOW}"
        )

    def skip_upload(self, call: str, repository: str) -> None:
        what = f"`{call}` on {repository}" if repository else f"`{call}`"
        self._note(f"{what} was skipped: a probe changes nothing on the Hugging Face Hub. {_HOW_TO_ALLOW}")

    def _note(self, text: str) -> None:
        if text not in self._said and len(self._said) < _MOST_NOTES:
            self._said.add(text)
            self._scratch.send("note", text=text)
