"""The `Team` class and its entry points."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

from . import _native
from ._channel import Function
from ._errors import BadInput
from ._members import AnyModel, Expert, ExpertFunction, Model, Specialist
from ._run import Batch, BuiltTeam, Problems, Result, Run
from ._tools import Tool
from ._wire import Duration, Json, Path, Paths, encode_json, to_path_list

if TYPE_CHECKING:
    from ._results import Outcome
    from ._store import Store

Member = (
    Specialist
    | Expert
    | ExpertFunction
    | Literal["math", "logic", "security"]
    | Literal["kubernetes", "logs", "metrics", "traces", "postgres", "changes", "diagnosis"]
)
Members = Mapping[str, str] | Iterable[Member]


class Options(TypedDict, total=False):
    """A team's settings. Most match the command-line flags of the same names."""

    base_url: str | None
    models: Mapping[str, AnyModel]
    """Per-actor models for `control`, `critic`, another role or a specialist."""
    sources: Paths
    since: str | datetime | None
    until: str | datetime | None
    onset: str | datetime | None
    baseline: Paths
    exclude: str | Sequence[str]
    mask: bool
    mode: Literal["board", "witness"]
    roles: Sequence[Literal["planner", "resolver", "cleaner"]]
    rounds: int
    max_tokens: int
    max_cost: float | None
    timeout: Duration | None
    layout: Literal["board-first", "as-written"]
    temperature: float | None
    seed: int | None
    evidence: bool
    min_confidence: float
    speculate: bool
    answer_type: Any
    """A Pydantic model, or any type that Pydantic knows, for `Outcome.answer`."""
    schema: Json
    store: "Store | Path | None"
    """The store that saves runs. By default runs are not saved."""
    fresh: bool


class BatchOptions(TypedDict, total=False):
    concurrency: int
    total_tokens: int | None
    total_cost: float | None
    name: str
    """With a store, rerunning an interrupted batch under the same name resumes it."""


DEFAULT_BATCH_OPTIONS: Json = {"concurrency": 16}


class Team:
    """Specialists, a control unit and a critic. It can solve many problems concurrently.

    `specialists` maps names to capabilities, or lists specialists, functions and the names of
    built-in experts. Without any, a team is generated for each problem.
    """

    def __init__(
        self,
        model: AnyModel | None = None,
        specialists: Members | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._build_team(None, model, specialists, options)

    @classmethod
    def from_file(
        cls,
        path: Path,
        model: AnyModel | None = None,
        *,
        specialists: Members = (),
        **options: Unpack[Options],
    ) -> Self:
        """Loads a TOML team file and adds `specialists`. `model` replaces every role's model."""
        team = cls.__new__(cls)
        team._build_team(path, model, specialists, options)
        return team

    def _build_team(
        self, path: Path | None, model: AnyModel | None, members: Members | None, options: Options
    ) -> None:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"Team has no option {min(unknown)!r}")
        settings: Json = {key: value for key, value in options.items() if value is not None}
        store, models = settings.pop("store", None), settings.pop("models", {})
        settings["sources"], parse_answer = to_path_list(settings.get("sources", ())), None
        settings["baseline"] = to_path_list(settings.get("baseline", ()))
        if isinstance(settings.get("exclude"), str):
            settings["exclude"] = [settings["exclude"]]
        if (answer_type := settings.pop("answer_type", None)) is not None:
            from pydantic import TypeAdapter

            adapter = TypeAdapter[Any](answer_type)
            settings["schema"], parse_answer = adapter.json_schema(), adapter.validate_json

        self._functions: list[Function] = []
        provider = str(model).split("/")[0] if isinstance(model, str) else None
        is_named = model is None or isinstance(model, str)
        if "base_url" in settings and not is_named:
            raise BadInput("`base_url` requires a model name; pass it to `Model` instead")
        if path is not None or members is None:
            settings["model"] = model if is_named else None
            may_be_hosted = isinstance(model, Model) and isinstance(model.model, str)
            self._team = _native.Team.from_file(
                path, encode_json(settings), not is_named, may_be_hosted
            )
            model = None if is_named else model
        else:
            self._team = _native.Team(encode_json(settings))
            model = model or os.environ.get("BLACKBOARD_MODEL") or None
            model = (
                Model(model, base_url=settings.get("base_url")) if isinstance(model, str) else model
            )
        for actor, actor_model in [(None, model), *models.items()]:
            has_same_provider = (
                isinstance(actor_model, str) and actor_model.split("/")[0] == provider
            )
            self._assign_model(
                actor,
                Model(str(actor_model), base_url=settings.get("base_url"))
                if has_same_provider
                else actor_model,
            )
        if isinstance(members, Mapping):
            members = [Specialist(name, capability) for name, capability in members.items()]
        if isinstance(members, str):
            raise TypeError("`specialists` must be a mapping or a list")
        for member in members or ():
            self._add_member(member)
        if store is not None:
            from ._store import Store

            self._team.add_store((store if isinstance(store, Store) else Store(store))._store)
        self._member_names = [] if members is None else self._team.check()
        self._built_team = BuiltTeam(self._team, self._functions, parse_answer)

    def _add_function(self, spec: Json, function: Function) -> None:
        self._team.add_function(encode_json(spec))
        self._functions.append(function)

    def _assign_model(self, actor: str | None, model: AnyModel | None) -> None:
        match model:
            case None:
                pass
            case _native.Script():
                self._team.add_script(actor, model)
            case Model(model=str(name)):
                self._team.add_named_model(
                    actor, name, encode_json(model._get_settings()), model.api_key
                )
            case Model(model=function) if callable(function):
                self._add_function(*model._build_function(function, actor))
            case _ if isinstance(model, str) or callable(model):
                self._assign_model(actor, Model(model))
            case _:
                raise TypeError(
                    f"`model` must be a name, a function, a Model or a Script, not {model!r}"
                )

    def _add_member(self, member: Member) -> None:
        match member:
            case str():
                self._team.add_builtin(member)
            case Specialist():
                self._team.add_specialist(
                    member.name, member.capability, to_path_list(member.sources)
                )
                self._assign_model(member.name, member.model)
                for tool in member.tools:
                    self._add_function(
                        *(tool if isinstance(tool, Tool) else Tool(tool))._build_function(
                            member.name
                        )
                    )
            case Expert():
                self._add_function(*member._build_function())
            case _ if callable(member):
                self._add_member(Expert(member))
            case _:
                raise TypeError(f"{member!r} is not a Specialist, an Expert or a function")

    def __repr__(self) -> str:
        return f"<Team of {', '.join(self._member_names) or 'generated specialists'}>"

    def solve(self, problem: str) -> "Outcome":
        """Solves a problem. It blocks with the GIL released, inside an event loop too."""
        return self.start(problem).outcome()

    async def solve_async(self, problem: str) -> "Outcome":
        """Solves a problem. Async functions of the team run on the caller's loop."""
        return await self.start(problem).outcome_async()

    def start(self, problem: str) -> Run:
        """Returns a run that streams its records."""
        if not isinstance(problem, str):
            raise TypeError(f"`problem` must be a string, not a {type(problem).__name__}")
        return Run(self._built_team, {"solve": problem})

    def ask(self, run: str, question: str) -> Run:
        """Follows up on a stored run. If it stopped for input, `question` is the reply."""
        return Run(self._built_team, {"ask": [run, question]})

    def resume(self, run: str) -> Run:
        """Resumes a stored run. Completed calls are not repeated."""
        return Run(self._built_team, {"resume": run})

    def fork(
        self,
        run: str,
        *,
        round: int | None = None,
        hints: Sequence[str] = (),
        retract: Sequence[int] = (),
    ) -> Run:
        """Starts a new run from a stored run's board as of the end of `round`."""
        hints = [hints] if isinstance(hints, str) else hints
        return Run(
            self._built_team, {"fork": [run, {"round": round, "hints": hints, "retract": retract}]}
        )

    def batch(self, problems: Problems, **options: Unpack[BatchOptions]) -> Iterator[Result]:
        """Solves problems concurrently, and yields the results in input order.

        `problems` is a mapping from id to text, or an iterable of strings, (id, text) pairs or
        dicts. A string's id is its index.
        """
        return Batch(
            self._built_team, problems, {**DEFAULT_BATCH_OPTIONS, **options}, False
        ).iter_results()

    def batch_async(
        self, problems: Problems, **options: Unpack[BatchOptions]
    ) -> AsyncIterator[Result]:
        """Async version of `batch`, for `async for`."""
        return Batch(
            self._built_team, problems, {**DEFAULT_BATCH_OPTIONS, **options}, True
        ).iter_results_async()


def diagnose_sources(
    source: Paths,
    /,
    *more_sources: Path,
    problem: str | None = None,
    model: AnyModel | None = None,
    **options: Unpack[Options],
) -> "Outcome":
    """Finds the cause of an incident in files, directories or archives.

    It uses no model unless `model`, BLACKBOARD_MODEL or `blackboard config` names one.
    """
    options["sources"] = [
        *to_path_list(source),
        *more_sources,
        *to_path_list(options.get("sources", ())),
    ]
    team = Team(model, **options)
    default_problem = team._team.prepare_diagnosis()
    return team.solve(problem or default_problem)
