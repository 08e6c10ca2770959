"""The result types of a run. Their fields are those of the JSON outcome."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Self, TypeVar

from ._wire import Json

T = TypeVar("T")


def build_dataclass(dataclass_type: type[T], fields: Json, **changes: Any) -> T:
    """Builds `dataclass_type` from `fields` and `changes`, ignoring unknown keys."""
    known_fields = dataclass_type.__dataclass_fields__  # type: ignore[attr-defined]
    return dataclass_type(
        **{key: value for key, value in (fields | changes).items() if key in known_fields}
    )


@dataclass(frozen=True)
class Cite:
    """A citation. On the board, it has been verified and extended to its whole line."""

    source: str
    quote: str
    line: int | None = None
    arguments: Any = field(default=None, repr=False)
    cells: list[list[str]] = field(default_factory=list, repr=False, compare=False)
    """The column name and the value of each cell, if the quote is a row of a CSV file."""
    patched_line: str | None = field(default=None, repr=False)
    """The `FILE:LINE` that the quote changes, if it is a line of a diff."""


@dataclass(frozen=True)
class Check:
    """Whether the entries in `of` passed a check. If `of` is empty, it applies to any answer."""

    passed: bool
    of: list[int] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Entry:
    """The problem, a finding, a question or an objection."""

    id: int
    author: str
    round: int
    content: str
    cites: list[Cite]
    finding: Any = None
    method: str | None = None
    confidence: float | None = None
    scope: str | None = None
    critical: bool = False
    metadata: Json = field(default_factory=dict)
    rests_on: list[int] = field(default_factory=list)
    contradicts: list[int] = field(default_factory=list)
    answers: list[int] = field(default_factory=list)
    about: list[int] = field(default_factory=list)
    check: Check | None = None
    revises: int | None = None
    question: bool = False
    undermined: bool = False
    unverified: list[str] = field(default_factory=list)
    timestamp: datetime | None = None
    """Set by the evidence API. In a run, the entry's record has its time."""

    @classmethod
    def _from_json(cls, fields: Json) -> Self:
        cites = [build_dataclass(Cite, citation) for citation in fields.get("cites", ())]
        return build_dataclass(
            cls, fields, cites=cites, check=fields.get("check") and Check(**fields["check"])
        )

    def __repr__(self) -> str:
        return f"<Entry {self.id} by {self.author}: {truncate_text(self.content)!r}>"


@dataclass
class Board:
    """The view of the board that an expert receives."""

    entries: list[Entry]
    findings: list[Entry] = field(repr=False)
    """The entries that specialists wrote."""
    answers: list[Entry] = field(repr=False)
    """The entries whose finding offers an answer."""
    proposal: Entry | None = field(repr=False)
    """The critic's proposed solution, which awaits the checkers."""

    @property
    def problem(self) -> str:
        return self.entries[0].content

    @classmethod
    def _from_json(cls, fields: Json) -> Self:
        by_id = {entry["id"]: Entry._from_json(entry) for entry in fields["entries"]}
        entry_lists = {
            key: [by_id[id] for id in fields[key] if id in by_id] for key in ("findings", "answers")
        }
        return cls(list(by_id.values()), proposal=by_id.get(fields["proposal"]), **entry_lists)


@dataclass
class Usage:
    """Call count, token counts and cost. `cost_usd` is None if a price is unknown."""

    calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float | None
    wasted_tokens: int = field(default=0, repr=False)
    estimated: bool = field(default=False, repr=False)


@dataclass
class Conflict:
    """Mutually inconsistent entries, and whether the conflict counted against the answer."""

    entries: list[int]
    reason: str
    counted: bool


@dataclass
class FailedTurn:
    """A turn with no usable result. For a Python expert, `reason` includes the traceback."""

    round: int
    author: str
    reason: str


@dataclass
class Answer:
    """A candidate answer, and the entries that state it."""

    text: str
    entries: list[int]


@dataclass
class Node:
    """The entries that support and oppose an entry."""

    id: int
    supported_by: list[int]
    opposed_by: list[int]
    undermined: bool


@dataclass
class Link:
    """The entry with the lowest confidence in one scope."""

    entry: int
    scope: str
    confidence: float


@dataclass
class Score:
    """The components of a confidence score. The first link has the lowest confidence."""

    confidence: float
    links: list[Link]
    mean: float
    conflict_cost: float
    capped_by: Link | None

    @classmethod
    def _from_json(cls, fields: Json | None) -> Self | None:
        if fields is None:
            return None
        links, cap = [build_dataclass(Link, link) for link in fields["links"]], fields["capped_by"]
        return build_dataclass(
            cls, fields, links=links, capped_by=cap and build_dataclass(Link, cap)
        )


@dataclass(frozen=True, repr=False)
class Hypothesis:
    """A component that may be the cause of an incident."""

    component: str
    confidence: float
    entries: list[int]
    cause: str


@dataclass(frozen=True, repr=False)
class TimelineEvent:
    """Something that happened during an incident. `time` is in RFC 3339."""

    time: str
    text: str
    entry: int


@dataclass(frozen=True, repr=False)
class Outcome:
    """The result of a run. `str` returns a short plain-text answer."""

    run: str
    status: Literal["solved", "unsolved", "interrupted", "running"]
    stop: Literal["critic", "arbitrator", "rounds", "budget", "input", "cancelled"] | None
    rounds: int
    reused: bool
    solution: str | None
    best_candidate: str | None
    objection: str | None
    entries: list[int]
    limit: str | None
    error: str | None
    failed_turns: list[FailedTurn]
    grounded: bool
    unverified: list[str]
    """The numbers, times and identifiers of the answer that its evidence does not contain."""
    question: str | None
    """The critic's question, if the run stopped for input. `Team.ask` takes the reply."""
    confidence: float | None
    score: Score | None
    rivals: list[Answer]
    graph: list[Node]
    conflicts: list[Conflict]
    hypotheses: list[Hypothesis]
    timeline: list[TimelineEvent]
    warnings: list[str]
    board: list[Entry]
    usage: Usage
    cited: list[Entry]
    """The entries that support the solution or best candidate, with their dependencies."""
    headline: str
    _payload: Json
    answer: Any = None
    """The solution as the team's answer type, or as JSON if it has only a schema."""
    open_questions: list[int] = field(default_factory=list)
    follows: str | None = None
    """The run that this run follows up on."""

    @classmethod
    def _from_json(cls, payload: Json) -> Self:
        fields = payload["fields"]
        board = [Entry._from_json(entry) for entry in fields["board"]]
        return build_dataclass(
            cls,
            fields,
            failed_turns=[build_dataclass(FailedTurn, turn) for turn in fields["failed_turns"]],
            score=Score._from_json(fields["score"]),
            rivals=[build_dataclass(Answer, rival) for rival in fields["rivals"]],
            conflicts=[build_dataclass(Conflict, conflict) for conflict in fields["conflicts"]],
            graph=[build_dataclass(Node, node) for node in fields["graph"]],
            hypotheses=[
                build_dataclass(Hypothesis, hypothesis) for hypothesis in fields["hypotheses"]
            ],
            timeline=[build_dataclass(TimelineEvent, event) for event in fields["timeline"]],
            board=board,
            usage=build_dataclass(Usage, fields["usage"]),
            cited=[entry for entry in board if entry.id in payload["cited"]],
            headline=payload["headline"],
            _payload=payload,
        )

    @property
    def solved(self) -> bool:
        return self.status == "solved"

    def to_dict(self) -> Json:
        """Returns the outcome as `--json` prints it."""
        return dict(self._payload["fields"])

    def __str__(self) -> str:
        return str(self._payload["text"])

    def __repr__(self) -> str:
        detail = self.solution or self.objection or self.error
        suffix = f" {truncate_text(detail)!r}" if detail else ""
        return f"<Outcome {self.run[:12]} {self.headline}{suffix}>"

    def _repr_html_(self) -> str:
        from ._notebook import render_outcome_html

        return render_outcome_html(self)


@dataclass(frozen=True, repr=False)
class Record:
    """One record of a run's ledger. `record["key"]` returns any of its fields."""

    event: str
    round: int
    at: datetime
    entry: Entry | None
    """The entry that the record adds to the board, if any."""
    fields: Json

    @classmethod
    def _from_json(cls, fields: Json) -> Self:
        entry = Entry._from_json(fields["entry"]) if "entry" in fields else None
        return cls(
            fields["event"], fields["round"], datetime.fromisoformat(fields["at"]), entry, fields
        )

    def __contains__(self, key: str) -> bool:
        return key in self.fields

    def __getitem__(self, key: str) -> Any:
        return self.fields[key]

    def __repr__(self) -> str:
        subject = self.entry or self.fields.get("actor") or self.fields.get("author")
        return f"<Record {self.event} in round {self.round}{f': {subject}' if subject else ''}>"


@dataclass
class Summary:
    """The summary of a stored run."""

    run: str
    status: Literal["solved", "unsolved", "interrupted", "running"]
    started: datetime
    title: str
    rounds: int
    usage: Usage = field(repr=False)


def truncate_text(text: str) -> str:
    return text if len(text) <= 80 else text[:79] + "…"
