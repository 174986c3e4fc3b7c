"""What wattsplit raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._options import as_keywords

if TYPE_CHECKING:
    from ._model import Model


class Error(Exception):
    """A failure that is not the input's fault, such as a full disk, and the base of `InputError`."""

    def __init__(self, message: str) -> None:
        super().__init__(as_keywords(message))


class InputError(Error, ValueError):
    """The data or the options are wrong. The message gives the place, the cause and the remedy."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during training. `model` is the best one so far."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.model = model

    def __str__(self) -> str:
        return "training was interrupted; the best model so far is this exception's .model"
