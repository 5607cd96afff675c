"""Writes a report's files, so that neither a user's own file nor the last good report is lost.

A page says in its title that it is a report. Figures and `runs.csv` can't, and may have been edited, so their
folder keeps a digest of each as it was written.
"""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from scalingsweep.api.base import UserError

DIGESTS_FILE = ".scalingsweep-report.json"
_PAGE_MARK = b": scaling report</title>"


def save_report(
    out: Path, page: bytes, folder: Path | None, files: Mapping[str, bytes], source: Path, *, overwrite: bool
) -> None:
    """Writes the page to `out`, and `files` to `folder` if there is one."""
    targets = {folder / name: content for name, content in files.items()} if folder else {}
    if out.resolve() in {target.resolve() for target in targets}:
        raise UserError(f"--out {out} is one of the files of --figures: choose another")
    written = _read_digests(folder) if folder else set()
    # Both generations are listed, so that a report cut short between two files can be written again.
    ours = {_digest(content) for content in targets.values()}
    for target in (*targets, out):
        if target.is_dir():
            raise UserError(f"{target} is a folder: choose another --out or --figures")
        if not target.is_file():
            continue
        if source.exists() and target.samefile(source):
            raise UserError(f"writing {target} would replace the source: choose another --out or --figures")
        if target == out:
            is_ours = _is_page(out)
        elif is_ours := (digest := _digest_of(target)) in written | ours:
            ours.add(digest)
        if not (is_ours or overwrite or target.stat().st_size == 0):
            raise UserError(
                f"{target} exists, and is not as a report left it. Nothing was written: "
                "choose another --out or --figures, or give --overwrite"
            )
    digests = {folder / DIGESTS_FILE: json.dumps(sorted(ours)).encode()} if folder else {}
    _replace_all(digests | targets | {out: page})


def _replace_all(contents: Mapping[Path, bytes]) -> None:
    """Every file is whole on the disk before any takes the place of another."""
    drafts: dict[Path, Path] = {}
    try:
        for target, content in contents.items():
            if target.exists() and not target.is_file():  # a pipe or a device can only be written to
                target.write_bytes(content)
                continue
            real = target.resolve()  # through a link, not over it
            real.parent.mkdir(parents=True, exist_ok=True)
            drafts[real] = real.with_name(f".{uuid.uuid4().hex}.tmp")
            with drafts[real].open("xb") as file:
                if real.exists():
                    shutil.copymode(real, drafts[real])
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        for target, draft in drafts.items():
            draft.replace(target)
    except OSError as error:
        raise UserError(f"could not write {target}: {error.strerror}") from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return _PAGE_MARK in file.read(4096)


def _read_digests(folder: Path) -> set[str]:
    try:
        return set(json.loads((folder / DIGESTS_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
