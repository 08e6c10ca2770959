"""Team members: specialists, and functions used as models and experts."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from ._channel import Function, format_error_summary, format_error_traceback
from ._native import Script
from ._tools import Tool, get_docstring_summary, get_function_name
from ._wire import Duration, Json, Paths, encode_json, to_seconds

if TYPE_CHECKING:
    from ._evidence import Action
    from ._results import Board


class Prompt(str):
    """The text to send as one user message, with the call's parameters as attributes."""

    role: str
    actor: str
    schema: Json
    """The JSON schema of a valid reply, for clients that support structured output."""
    max_output_tokens: int
    """Forward it to the provider: the run's budget reserves this many output tokens."""
    temperature: float | None
    seed: int | None

    @staticmethod
    def _from_json(fields: Json) -> "Prompt":
        prompt = Prompt(fields.pop("text"))
        vars(prompt).update(fields)
        return prompt


@dataclass(eq=False)
class Reply:
    """A model's reply with its token counts. Counts of 0 are estimated."""

    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    _: KW_ONLY
    cached_tokens: int = 0
    cost_usd: float | None = None
    finish: Literal["complete", "cut_off", "refused"] = "complete"


def encode_reply(reply: object) -> str:
    reply = Reply(reply) if isinstance(reply, str) else reply
    if not isinstance(reply, Reply):
        raise TypeError(f"a model must return text or a Reply, not a {type(reply).__name__}")
    counts = {key: value for key, value in vars(reply).items() if value is not None}
    return encode_json({"text": reply.text, "finish": reply.finish, "usage": counts})


ModelFunction = Callable[[Prompt], str | Reply | Awaitable[str | Reply]]
ExpertFunction = Callable[["Board"], "Action | Awaitable[Action]"]


@dataclass(eq=False)
class Model:
    """A `PROVIDER/NAME` or a function, with the per-model settings of a team file."""

    model: str | ModelFunction
    _: KW_ONLY
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    price: tuple[float, float] | None = None
    """US dollars per million input tokens and per million output tokens."""
    context_window: int | None = None
    max_output_tokens: int | None = None
    timeout: Duration | None = None
    retries: int | None = None
    """For a function, only an attempt that times out is retried."""
    concurrency: int | None = None
    requests_per_minute: int | None = None
    idle_timeout: Duration | None = None
    reasoning_effort: str | None = None
    extra_body: Json | None = field(default=None, repr=False)
    headers: dict[str, str] | None = field(default=None, repr=False)
    headers_env: dict[str, str] | None = None
    token_command: list[str] | None = field(default=None, repr=False)
    command: list[str] | None = field(default=None, repr=False)
    env: list[str] | None = None

    def _get_settings(self) -> Json:
        def format_duration(duration: Duration | None) -> str | None:
            return None if duration is None else f"{to_seconds(duration) * 1000:.0f}ms"

        settings = vars(self) | {
            "model": None,
            "api_key": None,
            "price": self.price and {"input": self.price[0], "output": self.price[1]},
            "timeout": format_duration(self.timeout),
            "idle_timeout": format_duration(self.idle_timeout),
        }
        return {key: value for key, value in settings.items() if value is not None}

    def _build_function(self, function: ModelFunction, actor: str | None) -> tuple[Json, Function]:
        spec = {
            "actor": actor,
            "name": f"python/{get_function_name(function)}",
            "settings": self._get_settings(),
        }
        return {"model": spec}, Function(
            function,
            lambda fields: ([Prompt._from_json(fields)], {}),
            encode_reply,
            format_error_summary,
        )


AnyModel = str | Model | Script | ModelFunction


@dataclass(eq=False)
class Specialist:
    """A specialist backed by a model. If it has `sources`, it reports in round 0."""

    name: str
    capability: str
    _: KW_ONLY
    sources: Paths = ()
    tools: Iterable[Tool | Callable[..., Any]] = ()
    model: AnyModel | None = None


@dataclass(eq=False)
class Expert:
    """A specialist implemented as a function of the board. `name` defaults to the function's
    name, and `capability` to the first paragraph of its docstring."""

    function: ExpertFunction
    _: KW_ONLY
    name: str | None = None
    capability: str | None = None
    is_check: bool = False
    """Whether it checks the answers of others."""

    def _build_function(self) -> tuple[Json, Function]:
        from ._evidence import encode_action
        from ._results import Board

        spec = {
            "name": self.name or get_function_name(self.function),
            "capability": self.capability or get_docstring_summary(self.function),
            "is_check": self.is_check,
        }
        return {"expert": spec}, Function(
            self.function,
            lambda fields: ([Board._from_json(fields)], {}),
            encode_action,
            format_error_traceback,
        )
