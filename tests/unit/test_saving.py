"""A report replaces only what a report wrote, and only with whole files."""

import resource
import signal
from contextlib import contextmanager

import pytest

from scalingsweep.api.base import UserError
from scalingsweep.laws.answer import Question
from scalingsweep.report.page import render_page
from scalingsweep.report.saving import save_report
from tests.reported_sweeps import of_points
from tests.unit.simulated_runs import grid

PAGE = render_page(of_points(grid()[:2], Question()), {"runs.csv": b""}).encode()


def save(folder, version, overwrite=False):
    files = {"forecast.png": version, "runs.csv": version * 2}
    save_report(folder / "page.html", PAGE + version, folder, files, folder / "source", overwrite=overwrite)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextmanager
def files_limited_to(size):
    """As a full disk does, the kernel takes the start of a write and refuses the rest."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_report_replaces_the_last_one(tmp_path):
    for version in b"1", b"2", b"3":
        save(tmp_path, version)
    assert contents(tmp_path).items() >= {"page.html": PAGE + b"3", "runs.csv": b"33"}.items()
    assert len(contents(tmp_path)) == 4


@pytest.mark.parametrize("name", ["runs.csv", "forecast.png", "page.html"])
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_users_file_is_kept_and_nothing_is_written(tmp_path, name, is_edited):
    if is_edited:
        save(tmp_path, b"1")
    (tmp_path / name).write_text("my own")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=f"{name} exists.*--overwrite"):
        save(tmp_path, b"2")
    assert contents(tmp_path) == before
    save(tmp_path, b"2", overwrite=True)
    assert (tmp_path / name).read_bytes().endswith(b"2")


def test_a_write_that_fails_leaves_the_last_report_whole(tmp_path):
    save(tmp_path, b"1")
    before = contents(tmp_path)
    with pytest.raises(UserError, match=r"could not write .*page\.html"), files_limited_to(len(PAGE) // 2):
        save(tmp_path, b"2")
    assert contents(tmp_path) == before


def test_a_page_keeps_its_link_and_who_may_read_it(tmp_path):
    (real := tmp_path / "served.html").write_bytes(PAGE)
    real.chmod(0o640)
    (tmp_path / "page.html").symlink_to(real)
    save(tmp_path, b"2")
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (PAGE + b"2", 0o640)
