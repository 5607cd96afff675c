"""The files through which a node's launcher and its workers talk."""

import time
from pathlib import Path

from scalingsweep.api.contract import Progress, Result
from scalingsweep_trainer.storage import atomically


class Mailbox:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stop = folder / "stop"  # the launcher was asked to stop
        self.started = folder / "started"  # a worker runs, so every node has come

    def post_outcome(self, outcome: Result | Progress) -> None:
        self._post(type(outcome).__name__, outcome.to_json())

    def outcome(self) -> Result | Progress | None:
        for kind in Result, Progress:
            if (path := self.folder / kind.__name__).exists():
                return kind.model_validate_json(path.read_bytes())
        return None

    def post_failure(self, words: str) -> None:
        self._post(f"failure-{time.time_ns()}", words)

    def first_failure(self) -> str | None:
        """The cause: the later ones only say that a peer has gone."""
        first = min(self.folder.glob("failure-*"), default=None)
        return first.read_text(encoding="utf-8") if first else None

    def _post(self, name: str, text: str) -> None:
        with atomically(self.folder / name) as draft:
            draft.write_text(text, encoding="utf-8")
