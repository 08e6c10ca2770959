"""A multi-agent problem solver that gives an answer you can check. Start at `Team`."""

from typing import TYPE_CHECKING

from . import _native
from ._errors import BadAnswer, BadInput, Error, Interrupted, NotReady, StoreError, TooLarge
from ._members import Expert, Model, Prompt, Reply, Specialist
from ._native import Script
from ._run import Result, Run
from ._team import Members, Options, Team, diagnose_sources
from ._tools import Tool

if TYPE_CHECKING:
    from ._evidence import Abstain, Arbitrator, Blackboard, Evidence, Retract, Revise, Synthesis
    from ._results import (
        Answer,
        Board,
        Check,
        Cite,
        Conflict,
        Entry,
        FailedTurn,
        Hypothesis,
        Link,
        Node,
        Outcome,
        Record,
        Score,
        Summary,
        TimelineEvent,
        Usage,
    )
    from ._store import Store
else:

    def __getattr__(name: str) -> object:
        """Imports these classes lazily, because they would double the import time."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _evidence, _results, _store

        globals()[name] = (vars(_evidence) | vars(_results) | vars(_store))[name]
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__version__ = _native.version()
__all__ = [
    "Abstain",
    "Answer",
    "Arbitrator",
    "BadAnswer",
    "BadInput",
    "Blackboard",
    "Board",
    "Check",
    "Cite",
    "Conflict",
    "Entry",
    "Error",
    "Evidence",
    "Expert",
    "FailedTurn",
    "Hypothesis",
    "Interrupted",
    "Link",
    "Members",
    "Model",
    "Node",
    "NotReady",
    "Options",
    "Outcome",
    "Prompt",
    "Record",
    "Reply",
    "Result",
    "Retract",
    "Revise",
    "Run",
    "Score",
    "Script",
    "Specialist",
    "Store",
    "StoreError",
    "Summary",
    "Synthesis",
    "Team",
    "TimelineEvent",
    "TooLarge",
    "Tool",
    "Usage",
    "diagnose_sources",
]
