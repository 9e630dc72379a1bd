"""Asks the user for a target's arguments, constructor and input, and remembers the answers."""

import ast
import contextlib
import shlex
import sys
from collections.abc import Callable
from typing import NamedTuple

from gradsense.lsp.results import Target
from gradsense.lsp.session import Session
from gradsense.probe.report import ModelGuess
from gradsense.source.files import FileError
from gradsense.source.settings import ConfigError, ProbeTarget
from gradsense.source.text import Source
from gradsense.workspace.probing import suggesting

REMEMBER = "gradsense/remember"
_LONGEST_HELP = 200


class Answers(NamedTuple):
    """As they were typed. What is empty comes from the configuration, or is guessed."""

    arguments: str = ""
    init: str = ""
    input: str = ""


class Questions:
    def __init__(self, session: Session) -> None:
        self.guesses: dict[tuple[str, str], ModelGuess] = {}  # of the last probe of each model
        self._session = session
        self._client = session.client
        self._answers: dict[tuple[str, str], Answers] = {}
        for entry in self._client.remembered:
            path, model, *answers = (str(entry.get(key) or "") for key in ("path", "model", *Answers._fields))
            self._answers[path, model] = Answers(*answers)

    def answers(self, target: Target) -> Answers:
        return self._answers.get(target.key, Answers())

    def remember(self, target: Target, answers: Answers) -> None:
        if answers == self.answers(target):
            return
        self._answers[target.key] = answers
        if self._client.keeps_answers:
            kept = [{"path": p, "model": m, **a._asdict()} for (p, m), a in self._answers.items() if any(a)]
            self._client.server.protocol.notify(REMEMBER, {"targets": kept})

    async def ask(self, target: Target) -> bool:
        """False if the user backs out. A class in a script may read that script's options."""
        script, sources = Target(target.path), self._sources_of(target)
        options = suggesting.required_options(sources[:1] if target.model else sources)
        if options or not target.model:
            if not (answers := await self._about_script(script, options)):
                return False
            self.remember(script, answers)
        if target.model:
            if not (answers := await self._about_model(target)):
                return False
            self.remember(target, answers)
        return True

    async def _about_script(self, target: Target, options: list[suggesting.RequiredOption]) -> Answers | None:
        guess = shlex.join(self._configured(target).args) or suggesting.command_line(options)
        helps = "; ".join(f"{flag or value}: {text}" for flag, value, text in options if text)
        prompt = f"Arguments for the script {target.name}" + f" ({helps[:_LONGEST_HELP]})" * bool(helps)
        typed = await self._ask(prompt, self.answers(target).arguments or guess, split_arguments)
        return None if typed is None else Answers(arguments=typed)

    async def _about_model(self, target: Target) -> Answers | None:
        known, configured = self.answers(target), self._configured(target)
        guess = self.guesses.get(target.key) or ModelGuess("", "")
        signatures = (suggesting.constructor(source, target.model) for source in self._sources_of(target))
        init = await self._ask(
            f"How to build {target.model}, in Python (empty: gradsense guesses)",
            known.init or configured.init or guess.init or next(signatures, ""),
            _check_expression,
        )
        if init is None:
            return None
        typed = await self._ask(
            f"The input of {target.model}: a tensor, or a tuple or dict of them (empty: gradsense guesses)",
            known.input or configured.input or guess.input,
            _check_expression,
        )
        if typed is None:
            return None
        # A confirmed guess stays a guess: it may have to follow the constructor, and it proves less.
        return Answers(init=init, input="" if typed == guess.input and not known.input else typed)

    async def _ask(self, prompt: str, value: str, check: Callable[[str], object]) -> str | None:
        complaint = ""
        while (typed := await self._client.ask(complaint + prompt, value)) is not None:
            try:
                check(typed)
            except ValueError as error:
                value, complaint = typed, f"That cannot be read: {error}. "
            else:
                break
        return typed

    def _configured(self, target: Target) -> ProbeTarget:
        with contextlib.suppress(ConfigError):  # which the probe reports
            saved = self._session.workspace.settings(target.path).probe.targets
            return saved.get("::".join(filter(None, target.key)), ProbeTarget())
        return ProbeTarget()

    def _sources_of(self, target: Target) -> list[Source]:
        """Its own text, then those that it is known to use."""
        session, sources = self._session, []
        is_last = session.results.target and session.results.target.key == target.key
        used = session.results.lines if is_last else session.workspace.check([target.path]).digests
        for path in dict.fromkeys([target.path, *(path for path in used if path.endswith(".py"))]):
            with contextlib.suppress(FileError):
                sources.append(session.workspace.source(path))
        return sources


def split_arguments(text: str, platform: str = sys.platform) -> tuple[str, ...]:
    """As a shell would. On Windows a backslash is part of a path, and escapes nothing."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if platform == "win32":
        words.escape = ""
    return tuple(words)


def _check_expression(text: str) -> None:
    try:
        ast.parse(text or "None", mode="eval")
    except SyntaxError as error:
        raise ValueError(error.msg) from error
