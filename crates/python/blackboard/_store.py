"""Stored runs."""

import json
from datetime import datetime

from . import _native
from ._channel import Dispatcher
from ._results import Outcome, Record, Summary, Usage, build_dataclass
from ._wire import Path


class Store:
    """A database of runs. `place` is its path or URL; by default the command-line tool's store.

    A run is identified by its id, a unique prefix of the id, or `last`.
    """

    def __init__(self, place: Path | None = None) -> None:
        self._native_store = _native.Store(Dispatcher.get_instance().engine, place)

    @property
    def _store(self) -> _native.Store:
        Dispatcher.get_instance()
        return self._native_store

    def runs(self, limit: int = 100) -> list[Summary]:
        """Returns up to `limit` runs, newest first."""
        return [
            build_dataclass(
                Summary,
                fields,
                started=datetime.fromisoformat(fields["started"]),
                usage=build_dataclass(Usage, fields["usage"]),
            )
            for fields in json.loads(self._store.runs(limit))
        ]

    def outcome(self, run: str) -> Outcome:
        """Returns a run's current outcome."""
        return Outcome._from_json(json.loads(self._store.outcome(run)))

    def records(self, run: str) -> list[Record]:
        """Returns a run's records, after verifying their hash chain."""
        return [Record._from_json(record) for record in json.loads(self._store.records(run))]

    def report(self, run: str, *, transcript: bool = False) -> str:
        """Renders a run as one HTML page. With `transcript`, it includes every round."""
        return self._store.report(run, transcript)

    def delete(self, run: str) -> None:
        """Deletes a run that is not running."""
        self._store.delete(run)
