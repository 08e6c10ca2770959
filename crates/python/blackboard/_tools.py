"""Functions as tools: their schemas come from their type hints and their docstrings."""

import inspect
import json
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from ._channel import Function, format_error_summary
from ._errors import BadInput
from ._wire import Duration, Json, to_seconds


@dataclass(eq=False)
class Tool:
    """A function that a specialist's model can call. Its result can be quoted; its error cannot.

    The model neither sees nor sets the arguments that `functools.partial` has bound.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    name: str | None = None
    read_only: bool = False
    """Whether a call is safe to repeat when a run resumes after a crash."""
    timeout: Duration = 60

    def _build_function(self, specialist: str) -> tuple[Json, Function]:
        import pydantic
        import pydantic_core

        name = self.name or get_function_name(self.function)
        if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
            raise BadInput(f"invalid tool name {name!r}; set `name` with `Tool`")
        if inspect.isasyncgenfunction(self.function):
            raise BadInput(f"tool `{name}` is an async generator; have it return a list")
        try:
            parameters = get_unbound_parameters(self.function)
            fields = build_pydantic_fields(self.function, parameters)
            arguments_model = pydantic.create_model(name, __config__={"extra": "forbid"}, **fields)
            schema = arguments_model.model_json_schema()
        except (NameError, TypeError, ValueError, pydantic.PydanticUserError) as error:
            raise BadInput(f"tool `{name}`: no schema for its type hints: {error}") from error

        def decode_arguments(arguments: Json) -> tuple[list[Any], Json]:
            validated = arguments_model.model_validate_json(json.dumps(arguments))
            kwargs = {
                parameter.name: value
                for parameter, (_, value) in zip(parameters, validated, strict=True)
            }
            return [
                kwargs.pop(parameter.name)
                for parameter in parameters
                if parameter.kind is parameter.POSITIONAL_ONLY
            ], kwargs

        def encode_result(result: object) -> str:
            if isinstance(result, str):
                return result
            return pydantic_core.to_json(result, serialize_unknown=True).decode()

        spec = {
            "specialist": specialist,
            "name": name,
            "description": get_docstring_summary(self.function),
            "schema": schema,
            "is_read_only": self.read_only,
            "seconds": to_seconds(self.timeout),
        }
        return {"tool": spec}, Function(
            self.function, decode_arguments, encode_result, format_error_summary
        )


def get_unbound_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    bound = getattr(inspect.unwrap(function), "keywords", {})
    return [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and parameter.name not in bound
    ]


def build_pydantic_fields(function: object, parameters: list[inspect.Parameter]) -> Json:
    """Builds Pydantic fields. Aliases allow any parameter name, such as `json` or `_id`."""
    from pydantic.fields import Field

    annotations = {
        parameter.name: parameter.annotation
        for parameter in parameters
        if parameter.annotation is not parameter.empty
    }
    global_namespace = getattr(inspect.unwrap(get_underlying_function(function)), "__globals__", {})
    hints = get_type_hints(
        SimpleNamespace(__annotations__=annotations), global_namespace, include_extras=True
    )
    fields: Json = {}
    for parameter in parameters:
        annotation = hints.get(parameter.name, Any)
        default = ... if parameter.default is parameter.empty else parameter.default
        notes = [note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)]
        descriptions = [
            *notes,
            *find_parameter_descriptions(get_docstring(function), parameter.name),
        ]
        field_options: Json = {"description": descriptions[0]} if descriptions else {}
        annotation = Annotated[annotation, Field(alias=parameter.name, **field_options)]
        fields[f"field{len(fields)}"] = (annotation, default)
    return fields


def get_underlying_function(function: Any) -> Any:
    """Returns the underlying function of a partial or a callable object."""
    function = getattr(function, "func", function)
    return function if inspect.isroutine(function) else type(function).__call__


def get_function_name(function: object) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__))


def get_docstring(function: object) -> str:
    doc = get_underlying_function(function).__doc__ or getattr(function, "func", function).__doc__
    return inspect.cleandoc(doc or "")


def get_docstring_summary(function: object) -> str:
    terminator_pattern = r"\n\s*\n|\n\s*(?::param|Args:|Parameters\n)"
    return " ".join(re.split(terminator_pattern, get_docstring(function))[0].split())


def find_parameter_descriptions(doc: str, name: str) -> list[str]:
    """Returns the descriptions of parameter `name` in a NumPy, Sphinx or Google docstring."""
    heading_pattern = rf"{name} : .*|:param (?:\S+ )?{name}:|{name}(?: \(.*?\))?:"
    matches = re.findall(rf"^( *)(?:{heading_pattern})(.*(?:\n\1 +.+)*)", doc, re.MULTILINE)
    return [" ".join(text.split()) for _, text in matches]
