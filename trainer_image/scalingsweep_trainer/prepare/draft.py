"""The output while it is being written: in a folder of its own, which makes readers refuse the corpus.

One SQLite transaction holds the hashes seen and how long each file is. The files reach the disk
before it commits, so after a crash at any moment they are cut back to a state that the hashes match.
"""

import json
import os
import shutil
import sqlite3
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from pydantic import Field

from scalingsweep.api.base import UserError, evolve
from scalingsweep_trainer.data import manifest
from scalingsweep_trainer.prepare.batches import Position

_GROWING = (manifest.TRAIN_FILE, manifest.VALIDATION_FILE, manifest.REMOVED_FILE)
_VERSION = 2  # raised whenever the same input gives other documents


class Checkpoint(manifest.Versioned):
    version: int = _VERSION
    settings: str
    """Identifies the options and the benchmark files."""
    position: Position = Position()
    sizes: dict[str, int] = Field(default_factory=dict)
    documents: dict[str, int] = Field(default_factory=dict)
    text_bytes: dict[str, int] = Field(default_factory=dict)
    removed: dict[str, int] = Field(default_factory=dict)


class Draft(ExitStack):
    def __init__(self, out: Path, settings: str) -> None:
        super().__init__()
        self.folder = out / manifest.UNFINISHED_FOLDER
        self.state = Checkpoint(settings=settings)
        self.resumed = False

    def __enter__(self) -> Self:
        with ExitStack() as opened:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(self.folder / "state.sqlite", timeout=0)
            opened.callback(self._database.close)
            self._load()
            self.files = {name: opened.enter_context((self.folder / name).open("ab")) for name in _GROWING}
            for name, file in self.files.items():
                if file.tell() < (size := self.state.sizes.get(name, 0)):
                    raise UserError(f"{file.name} has lost data: delete {self.folder.parent} to start again")
                file.truncate(size)
                file.seek(size)
            self.push(opened.pop_all())
        return self

    def _load(self) -> None:
        # The lock is held until the process ends. The cache bounds the memory that hashes take.
        self._database.executescript(
            """
            PRAGMA locking_mode = EXCLUSIVE;
            PRAGMA cache_size = -16000;
            BEGIN EXCLUSIVE;
            CREATE TABLE IF NOT EXISTS seen (key INTEGER PRIMARY KEY);
            CREATE TABLE IF NOT EXISTS checkpoint (id INTEGER PRIMARY KEY, json TEXT);
            COMMIT;
            """
        )
        for (text,) in self._database.execute("SELECT json FROM checkpoint").fetchall():
            version = manifest.Versioned.model_validate_json(text).version
            if version > _VERSION:
                raise UserError(f"{self.folder} is from a newer scalingsweep: upgrade to resume it")
            if version < _VERSION:
                raise UserError(
                    f"{self.folder.parent} was begun by an older scalingsweep, which divides and holds out "
                    "documents differently: delete it to start again, or finish it with that version"
                )
            saved = Checkpoint.model_validate_json(text)
            if saved.settings != self.state.settings:
                raise UserError(
                    f"{self.folder.parent} was begun with other options: repeat them, or delete it"
                )
            self.state, self.resumed = saved, True

    def is_new(self, key: int) -> bool:
        """Whether this is the first time that the key is asked about."""
        return self._database.execute("INSERT OR IGNORE INTO seen VALUES (?)", (key,)).rowcount == 1

    def are_new(self, keys: list[int]) -> bool:
        """Whether none of the keys was seen. Only then are they remembered."""
        listed = (json.dumps(keys),)
        query = "SELECT 1 FROM seen WHERE key IN (SELECT value FROM json_each(?)) LIMIT 1"
        if self._database.execute(query, listed).fetchone():
            return False
        self._database.execute("INSERT OR IGNORE INTO seen SELECT value FROM json_each(?)", listed)
        return True

    def save(self, position: Position) -> None:
        for name, file in self.files.items():
            file.flush()
            self.state.sizes[name] = file.tell()
        self._sync()
        self.state = evolve(self.state, position=position)
        self._database.execute("REPLACE INTO checkpoint VALUES (0, ?)", (self.state.to_json(),))
        self._database.commit()

    def seal(self, description: manifest.Manifest) -> None:
        """From here on only `publish` is left to do, even after a crash."""
        pending = self.folder / "manifest.pending"
        pending.write_text(description.model_dump_json(indent=2) + "\n", "utf-8")
        self._sync()
        pending.rename(self.folder / manifest.MANIFEST_FILE)

    def _sync(self) -> None:
        for path in self.folder.iterdir():
            if not path.name.startswith("state."):  # closing a second handle would drop SQLite's lock
                with path.open("rb") as file:
                    os.fsync(file.fileno())


def publish(out: Path) -> None:
    """Moves a sealed draft into place. Safe to repeat, and does nothing if there is none."""
    folder = out / manifest.UNFINISHED_FOLDER
    if folder.exists() and any((place / manifest.MANIFEST_FILE).exists() for place in (folder, out)):
        for name in (*_GROWING, manifest.TOKENIZER_FILE, manifest.MANIFEST_FILE):
            if (folder / name).exists():
                (folder / name).rename(out / name)
        shutil.rmtree(folder)
