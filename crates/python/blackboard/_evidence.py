"""The actions that an expert can return, and the evidence API."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from typing import Any

from . import _native
from ._results import Answer, Check, Cite, Conflict, Entry, Score, build_dataclass
from ._wire import encode_json


@dataclass(frozen=True)
class Evidence:
    """A finding, which may be any JSON, with a confidence from 0 to 1."""

    finding: Any = None
    confidence: float | None = None
    _: KW_ONLY
    text: str = ""
    """The entry's text, in a run; by default the finding."""
    method: str | None = None
    scope: str | None = None
    critical: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict)
    cites: Sequence[Cite] = ()
    rests_on: Sequence[int] = ()
    contradicts: Sequence[int] = ()
    answers: Sequence[int] = ()
    check: Check | None = None

    def __post_init__(self) -> None:
        _native.check_evidence(encode_json(self))


@dataclass
class Revise:
    """Supersedes an entry."""

    id: int
    content: str
    reason: str
    evidence: Evidence = field(default_factory=Evidence)


@dataclass
class Retract:
    """Withdraws an entry."""

    id: int
    reason: str


@dataclass
class Abstain:
    """Skips the turn, with a reason."""

    reason: str = "it has nothing to add"


Action = str | Evidence | Revise | Retract | Abstain | None


def encode_action(action: Action) -> str:
    match action:
        case None:
            return encode_action(Abstain())
        case str():
            return encode_action(Evidence(text=action))
        case Evidence():
            return encode_json({"add": {"content": action.text, "evidence": action}})
        case Revise():
            return encode_json({"revise": action})
        case Retract():
            return encode_json({"retract": action})
        case Abstain():
            return encode_json({"abstain": action})
    raise TypeError(
        f"an expert must return text, Evidence, an action or None, not a {type(action).__name__}"
    )


class Blackboard:
    """An append-only store of evidence for one request, outside any run."""

    def __init__(self, request: str = "") -> None:
        self.start_request(request)

    def start_request(self, request: str = "") -> None:
        """Clears the board and unlocks it."""
        self._board = _native.Blackboard(request)

    def write_evidence(self, expert: str, evidence: Evidence) -> int:
        """Adds an expert's evidence and returns its id. Fails after `lock`."""
        return self._board.write(expert, encode_json(evidence))

    def read_evidence(self, expert: str | None = None, scope: str | None = None) -> list[Entry]:
        """Returns the evidence, oldest first, optionally filtered by `expert` and `scope`."""
        return [
            Entry._from_json(entry | {"timestamp": datetime.fromtimestamp(time, UTC)})
            for entry, time in json.loads(self._board.read(expert, scope))
        ]

    def lock(self) -> None:
        """Rejects all further writes."""
        self._board.lock()


@dataclass
class Synthesis:
    """The arbitrator's result. If `objection` is set, `solution` is None."""

    solution: str | None
    objection: str | None
    answers: list[Answer]
    score: Score | None
    conflicts: list[Conflict]


@dataclass(eq=False)
class Arbitrator:
    """Scores the evidence on a board without modifying it."""

    board: Blackboard
    min_confidence: float | None = None

    def synthesize_answer(self) -> Synthesis:
        fields = json.loads(self.board._board.synthesize(self.min_confidence))
        return build_dataclass(
            Synthesis,
            fields,
            answers=[build_dataclass(Answer, answer) for answer in fields["answers"]],
            score=Score._from_json(fields["score"]),
            conflicts=[build_dataclass(Conflict, conflict) for conflict in fields["conflicts"]],
        )

    def aggregate_confidence(self) -> float | None:
        score = self.synthesize_answer().score
        return score.confidence if score else None

    def detect_conflicts(self) -> list[Conflict]:
        return self.synthesize_answer().conflicts
