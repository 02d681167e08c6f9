"""Keeps machine code on disk, so that a later process need not build it again.

An entry is named by a digest of all that its compiler was given, so it cannot be stale. It is renamed into place
whole, and starts with a digest of its name and contents. Whatever goes wrong with the disk costs only a build.
"""

import hashlib
import logging
import os
import stat
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

MAX_BYTES = 128 << 20
_SHELVES = 16  # each holds an equal share, so a write looks at a part of the cache only
_BLOCK = 4096  # the least that a file takes
_IMPORTED = time.time_ns()
_log = logging.getLogger("parallelgpu")


class _Builds(threading.local):
    count = 0


builds = _Builds()  # that this thread has made


def cached_code(key: Sequence[str], build: Callable[[], bytes]) -> bytes:
    """What `build` gives. `key` must cover all that it depends on: source, options, compiler and device."""

    def counted() -> bytes:
        builds.count += 1
        return build()

    return remembered(key, counted)


def remembered(key: Iterable[str], make: Callable[[], bytes]) -> bytes:
    """As `cached_code`, for work that does not count as a build. `key` is not read if the cache is off."""
    if (setting := os.environ.get("PARALLELGPU_CACHE", "")).lower() == "off":
        return make()
    name = hashlib.sha256(repr(list(key)).encode()).hexdigest()
    shelf = _shelf(setting, name)
    if shelf and (code := _read(shelf / name)) is not None:
        return code
    code = make()
    if shelf:
        try:
            _write(shelf / name, code)
        except OSError as error:
            _log.info("the disk cache cannot be written: %s", error)
    return code


@cache
def edition(package: str) -> str:
    """For a key: stands for the code of an imported package, and for the Python and NumPy that run it."""
    try:
        files = sorted(_stamps(sys.modules[package].__path__[0]))
    except OSError:
        files = []
    if not files or any(changed > _IMPORTED for changed, *_ in files):
        return os.urandom(16).hex()  # the files do not show what this process runs, so it shares with no other
    return hashlib.sha256(repr([files, sys.version, np.__version__]).encode()).hexdigest()


def _stamps(folder: str) -> Iterator[tuple[int, int, int, str]]:
    """Installers may set the time of a file's contents, but not that of its status."""
    for entry in list(os.scandir(folder)):
        if not entry.is_dir():
            status = entry.stat()
            yield status.st_ctime_ns, status.st_mtime_ns, status.st_size, entry.path
        elif entry.name != "__pycache__":
            yield from _stamps(entry.path)


def _shelf(setting: str, name: str) -> Path | None:
    try:
        home = Path(setting).expanduser() if setting else platformdirs.user_cache_path("parallelgpu", appauthor=False)
        shelf = home / f"code-{int(name[:4], 16) % _SHELVES:x}"
        for folder in (home, shelf):
            folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(shelf.lstat()):
            return shelf
        _log.warning("the disk cache is not used, as %s is not private to this user", shelf)
    except (OSError, RuntimeError) as error:  # the second if there is no home folder
        _log.info("the disk cache cannot be opened: %s", error)
    return None


def _is_private(status: os.stat_result) -> bool:
    """On Windows, the user's cache folder is private by inheritance."""
    return os.name != "posix" or (status.st_uid == os.geteuid() and not stat.S_IMODE(status.st_mode) & 0o077)


def _seal(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    with suppress(OSError), path.open("rb") as file:
        seal, code = file.read(hashlib.sha256().digest_size), file.read()
        if _is_private(os.fstat(file.fileno())) and seal == _seal(path, code):
            with suppress(OSError):
                os.utime(path)  # so that it is among the last to go
            return code
    return None


def _write(path: Path, code: bytes) -> None:
    """What a killed writer leaves behind ages and goes like any entry."""
    content = _seal(path, code) + code
    if (room := MAX_BYTES // _SHELVES - len(content)) < 0:
        return
    _trim(path.parent, room)
    handle, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _trim(shelf: Path, room: int) -> None:
    files = []
    for entry in list(os.scandir(shelf)):
        with suppress(FileNotFoundError):  # another process has removed it
            files.append((entry.stat().st_mtime_ns, max(entry.stat().st_size, _BLOCK), entry.path))
    for _, size, path in sorted(files, reverse=True):
        if (room := room - size) < 0:
            Path(path).unlink(missing_ok=True)
