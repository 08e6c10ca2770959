"""A run or a batch in progress."""

import json
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from . import _errors, _native
from ._channel import Channel, Function, Message
from ._errors import BadAnswer, BadInput, Error
from ._wire import Json, encode_json

if TYPE_CHECKING:
    from ._results import Outcome, Record

Problems = Mapping[Any, str] | Iterable[str | tuple[Any, str] | Mapping[str, Any]]
BUFFERED_RESULTS_PER_RUN = 8


@dataclass(eq=False, repr=False)
class BuiltTeam:
    """A native team, with its Python functions and answer parser."""

    team: _native.Team
    functions: Sequence[Function]
    parse_answer: Callable[[str], Any] | None

    def parse_outcome(self, payload: Json, cause: BaseException | None = None) -> "Outcome":
        """Returns the outcome in the engine's `payload`, or raises its error."""
        from ._results import Outcome

        outcome: Outcome = payload["outcome"] and Outcome._from_json(payload["outcome"])
        if payload["error"]:
            error: Error = getattr(_errors, payload["error"][0])(payload["error"][1])
            error.outcome = outcome
            raise error from (cause if type(cause).__name__ in str(error) else None)
        if not (self.parse_answer and outcome.solved):
            return outcome
        try:
            return replace(outcome, answer=self.parse_answer(json.dumps(outcome.answer)))
        except ValueError as validation_error:
            error = BadAnswer(str(validation_error))
            error.outcome = outcome
            raise error from validation_error


def import_result_classes() -> None:
    """Imports the result classes while the first call is in flight."""
    import_module("._results", __package__)


def parse_record(fields: Json) -> "Record":
    from ._results import Record

    return Record._from_json(fields)


class Run:
    """A run: a sync or async iterator of its records, followed by its outcome.

    It starts when it is first read. Ctrl-C, a cancelled task, leaving its `with` block or dropping
    it cancels it.
    """

    def __init__(self, built_team: BuiltTeam, job: Json) -> None:
        self._built_team, self._job = built_team, encode_json(job)
        self._channel: Channel | None = None
        self._handle: _native.Handle | None = None
        self._final_payload: Json | None = None
        self._is_cancelled, self._lock = False, threading.Lock()

    def _ensure_started(self, is_async: bool, send_records: bool) -> Channel:
        with self._lock:
            if self._channel is None:
                channel = Channel(self._built_team.functions, is_async)
                self._handle = channel.start(self._built_team.team, self._job, send_records)
                self._channel = channel
        if self._is_cancelled:
            self.cancel()
        return self._channel

    def _handle_message(self, message: Message) -> Json | None:
        is_last, fields = message
        if is_last:
            self._final_payload = fields
        return None if is_last else dict(fields)

    def _read_record(self, send_records: bool) -> Json | None:
        if self._final_payload:
            return None
        channel = self._ensure_started(False, send_records)
        try:
            import_result_classes()
            return self._handle_message(channel.get_message())
        except KeyboardInterrupt:
            self.cancel()
            while self._handle_message(channel.get_message()):
                pass
            raise

    async def _read_record_async(self, send_records: bool) -> Json | None:
        import asyncio

        if self._final_payload:
            return None
        channel = self._ensure_started(True, send_records)
        try:
            import_result_classes()
            return self._handle_message(await channel.get_message_async())
        except asyncio.CancelledError:
            self.cancel()
            while self._handle_message(await channel.get_message_async()):
                pass
            raise

    def _get_outcome(self) -> "Outcome":
        assert self._final_payload and self._channel
        return self._built_team.parse_outcome(self._final_payload, self._channel.last_error)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> "Record":
        if fields := self._read_record(True):
            return parse_record(fields)
        self._get_outcome()
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> "Record":
        if fields := await self._read_record_async(True):
            return parse_record(fields)
        self._get_outcome()
        raise StopAsyncIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()

    def __repr__(self) -> str:
        state = (
            "ended"
            if self._final_payload
            else "running"
            if self._channel
            else "not started until read"
        )
        return f"<Run, {state}>"

    def outcome(self) -> "Outcome":
        """Runs to completion and returns the outcome, discarding unread records."""
        while self._read_record(False):
            pass
        return self._get_outcome()

    async def outcome_async(self) -> "Outcome":
        """Async version of `outcome`. The team's async functions run on the caller's loop."""
        while await self._read_record_async(False):
            pass
        return self._get_outcome()

    def cancel(self) -> None:
        """Cancels the current round. The outcome is then unsolved, with the board so far."""
        self._is_cancelled = True
        if self._handle:
            self._handle.cancel()


@dataclass
class Result:
    """The result of one problem of a batch. An interrupted run has an error and an outcome."""

    id: Any
    outcome: "Outcome | None"
    error: Error | None = None


class Batch:
    """A batch that submits a bounded number of problems ahead of the reader, to bound memory."""

    def __init__(
        self, built_team: BuiltTeam, problems: Problems, options: Json, is_async: bool
    ) -> None:
        if isinstance(problems, str | bytes):
            raise BadInput("`problems` is a single string; wrap it in a list")
        self._problems = enumerate(problems.items() if isinstance(problems, Mapping) else problems)
        self._built_team = built_team
        self._max_pending = BUFFERED_RESULTS_PER_RUN * options["concurrency"]
        self._pending_ids: deque[Any] = deque()
        self._channel = Channel(built_team.functions, is_async)
        # Functions are identified only by name, so only an explicitly named batch can resume.
        job = encode_json({"batch": {"name": os.urandom(16).hex(), **options}})
        self._handle = self._channel.start(built_team.team, job, False)

    def _submit_problems(self) -> None:
        while len(self._pending_ids) < self._max_pending:
            match next(self._problems, None):
                case None:
                    return self._handle.close()
                case (
                    (_, {"id": id, "problem": problem})
                    | (id, {"problem": problem})
                    | (_, (id, problem))
                    | (id, problem)
                ):
                    self._pending_ids.append(id)
                    # A non-string is submitted as an empty problem, so it fails at its own index.
                    text = problem if isinstance(problem, str) else ""
                    self._handle.submit_case(str(id), text.encode(errors="replace").decode())

    def _parse_result(self, message: Message) -> Result | None:
        is_last, payload = message
        if is_last:
            if payload:
                self._built_team.parse_outcome(payload)
            return None
        id = self._pending_ids.popleft()
        try:
            return Result(id, self._built_team.parse_outcome(payload))
        except Error as error:
            return Result(id, error.outcome, error)

    def iter_results(self) -> Iterator[Result]:
        try:
            self._submit_problems()
            while result := self._parse_result(self._channel.get_message()):
                yield result
                self._submit_problems()
        finally:
            self._handle.cancel()

    async def iter_results_async(self) -> AsyncIterator[Result]:
        try:
            self._submit_problems()
            while result := self._parse_result(await self._channel.get_message_async()):
                yield result
                self._submit_problems()
        finally:
            self._handle.cancel()
