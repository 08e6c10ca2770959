"""The package's exceptions, grouped by who must act. An unsolved run is not an error."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._results import Outcome


class Error(Exception):
    """The base class of this package's exceptions."""

    outcome: "Outcome | None" = None
    """The board and the usage at the time of the error, if the run had started."""


class BadInput(Error, ValueError):
    """The problem, the team, a model name or an API key is invalid."""


class TooLarge(BadInput):
    """The problem alone exceeds the model's context window."""


class NotReady(Error):
    """A model could not be downloaded or loaded."""


class StoreError(Error):
    """The store could not be read or written."""


class Interrupted(Error):
    """An error that would affect every later call aborted the run. A stored run can be resumed."""


class BadAnswer(Error):
    """The solution matches the schema of `answer_type`, but one of its validators rejected it."""
