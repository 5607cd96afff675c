"""The error that stops a sweep from being planned. `decide` turns it into the Failed condition."""

from scalingsweep.api.base import UserError
from scalingsweep.api.reasons import Reason


class Unplannable(UserError):
    """The spec asks for something that can't be trained."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason.explain(detail))
        self.reason = reason
