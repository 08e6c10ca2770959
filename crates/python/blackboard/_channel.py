"""Dispatches the engine's messages to their runs, and calls the user's functions.

asyncio, logging and traceback are imported lazily, to reduce the startup time.
"""

import contextvars
import inspect
import itertools
import json
import os
import queue
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Error
from ._wire import Json

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from concurrent.futures import Future

Message = tuple[bool, Any]
"""Whether it is the last message, and its decoded JSON payload."""


@dataclass(eq=False, repr=False)
class Function:
    """A user's function, with its argument decoder, result encoder and error formatter."""

    target: Callable[..., Any]
    decode_arguments: Callable[[Json], tuple[list[Any], Json]]
    encode_result: Callable[[Any], str]
    format_error: Callable[[BaseException], str]


class Dispatcher:
    """The per-process engine, and the thread that dispatches its messages."""

    _instance: "Dispatcher | None" = None
    _lock = threading.Lock()

    def __init__(self) -> None:
        self.engine, self.process_id = _native.Engine(), os.getpid()
        self.channels: dict[int, Channel] = {}
        self._loop: AbstractEventLoop | None = None
        self._loop_thread: threading.Thread | None = None
        start_daemon_thread(self._dispatch_messages)

    @classmethod
    def get_instance(cls) -> "Dispatcher":
        with cls._lock:
            cls._instance = cls._instance or cls()
        if cls._instance.process_id != os.getpid():
            raise Error("the engine cannot be used after os.fork; start processes with 'spawn'")
        return cls._instance

    def get_event_loop(self) -> "AbstractEventLoop":
        """Returns the event loop that runs async functions for a blocking caller. It is always
        the same loop, because a client may be bound to the loop that it first ran on."""
        import asyncio

        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._loop_thread = start_daemon_thread(self._loop.run_forever)
        return self._loop

    def is_event_loop_thread(self) -> bool:
        return threading.current_thread() is self._loop_thread

    def _dispatch_messages(self) -> None:
        while True:
            for channel_id, kind, call_id, text in self.engine.wait():
                channel = (
                    self.channels.pop(channel_id, None)
                    if kind == "end"
                    else self.channels.get(channel_id)
                )
                try:
                    if channel:
                        channel.receive_message(kind, call_id, text)
                except RuntimeError as error:  # The event loop is closed, or no thread can start.
                    if kind == "call":
                        self.engine.reply(call_id, False, str(error))
            channel = None


def start_daemon_thread(target: Callable[..., object], *arguments: object) -> threading.Thread:
    """Starts a daemon thread, so that a function that hangs cannot block process exit."""
    thread = threading.Thread(target=target, args=arguments, name="blackboard", daemon=True)
    thread.start()
    return thread


class Channel:
    """The message queue of one run or batch. With `is_async`, messages are awaited."""

    _channel_ids = itertools.count()

    def __init__(self, functions: Sequence[Function], is_async: bool) -> None:
        self.channel_id, self._dispatcher = next(self._channel_ids), Dispatcher.get_instance()
        self._functions, self._context = functions, contextvars.copy_context()
        self._calls: dict[int, Future[None]] = {}
        self._messages: queue.SimpleQueue[tuple[bool, str]] = queue.SimpleQueue()
        self._loop: AbstractEventLoop | None = None
        self.last_error: BaseException | None = None
        if is_async:
            import asyncio

            self._loop, self._message_available = asyncio.get_running_loop(), asyncio.Event()
        elif self._dispatcher.is_event_loop_thread():
            raise Error("in an async function of a team, await `solve_async` instead of blocking")

    def start(self, team: _native.Team, job: str, send_records: bool) -> _native.Handle:
        self._dispatcher.channels[self.channel_id] = self
        try:
            return self._dispatcher.engine.start(self.channel_id, team, job, send_records)
        except Exception:
            del self._dispatcher.channels[self.channel_id]
            raise

    def get_message(self) -> Message:
        if self._loop:
            raise Error("this run was started asynchronously; read it with `await` or `async for`")
        while True:
            # On Windows, Ctrl-C cannot interrupt a wait without a timeout.
            with suppress(queue.Empty):
                return self._decode_message(*self._messages.get(timeout=0.2))

    async def get_message_async(self) -> Message:
        if not self._loop:
            raise Error("this run was started synchronously; read it without `await`")
        while self._messages.empty():
            self._message_available.clear()
            await self._message_available.wait()
        return self._decode_message(*self._messages.get())

    def _decode_message(self, is_last: bool, text: str) -> Message:
        if is_last:  # Requeue it for other waiters.
            self._messages.put((is_last, text))
        return is_last, json.loads(text)

    def receive_message(self, kind: str, call_id: int, text: str) -> None:
        if kind == "call":
            index, argument = json.loads(text)
            function, run = self._functions[index], self._context.copy().run
            if inspect.iscoroutinefunction(function.target):
                run(self._call_function, call_id, function, argument)
            else:
                start_daemon_thread(run, self._call_function, call_id, function, argument)
        elif kind == "abandon":
            if future := self._calls.get(call_id):
                future.cancel()
        else:
            self._messages.put((kind == "end", text))
            if self._loop:
                self._loop.call_soon_threadsafe(self._message_available.set)

    def _call_function(self, call_id: int, function: Function, argument: Json) -> None:
        try:
            args, kwargs = function.decode_arguments(argument)
            result = function.target(*args, **kwargs)
            if inspect.isawaitable(result):
                import asyncio

                loop = self._loop or self._dispatcher.get_event_loop()
                future = asyncio.run_coroutine_threadsafe(
                    self._await_result(call_id, function, result), loop
                )
                self._calls[call_id] = future
                future.add_done_callback(lambda _: self._calls.pop(call_id))
            else:
                self._dispatcher.engine.reply(call_id, True, function.encode_result(result))
        except BaseException as error:
            self._report_failure(call_id, function, error)

    async def _await_result(self, call_id: int, function: Function, result: Awaitable[Any]) -> None:
        try:
            self._dispatcher.engine.reply(call_id, True, function.encode_result(await result))
        except (Exception, SystemExit) as error:
            self._report_failure(call_id, function, error)
        finally:
            # This is a no-op if the call already has a reply.
            self._dispatcher.engine.reply(call_id, False, "it was cancelled")

    def _report_failure(self, call_id: int, function: Function, error: BaseException) -> None:
        import logging

        self.last_error = error
        logging.getLogger("blackboard").warning("a function of the team failed", exc_info=error)
        text = function.format_error(error).encode(errors="replace").decode()
        self._dispatcher.engine.reply(call_id, False, text)


def format_error_summary(error: BaseException) -> str:
    import traceback

    return "".join(traceback.format_exception_only(error)).strip()


def format_error_traceback(error: BaseException) -> str:
    import traceback

    return f"{format_error_summary(error)}\n{''.join(traceback.format_exception(error))}"
