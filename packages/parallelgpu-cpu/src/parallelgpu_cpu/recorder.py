"""Records a warm call as a script for `replay`, and wraps the two as a builtin function."""

import ctypes
import struct
import sysconfig
from array import array
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, cast

import numpy as np

from parallelgpu.backend.shortcuts import Operation, Shortcut, Slot

from . import jit, replay
from .replay import Fields, Fixed, Header
from .scheduler import scheduler
from .target import host_targets

_GIVE_OBJECTS = {"attribute", "item", "call", "method", "axes", "box", "copy", "launch", "call_unless_none"}
_NUMBERS = {name: number for number, name in enumerate(replay.OPERATIONS)}
_METH_FASTCALL = 0x80
_Answer = tuple[int, ...] | None


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def can_replay() -> bool:
    """Whether this interpreter has a GIL, and lays objects out as `Fields` says."""
    sample = np.zeros((7, 5), np.int16)[1::2, ::-1]
    found = Fields.from_address(id(sample))
    plain = found.type, found.data, found.rank, found.base, found.dtype, found.flags
    wanted = id(np.ndarray), sample.ctypes.data, 2, id(sample.base), id(sample.dtype), sample.flags.num
    if plain != wanted or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return False
    return (*found.shape[:2], *found.strides[:2]) == sample.shape + sample.strides


@cache
def _builtin_maker() -> Callable[[tuple[Any, ...]], Shortcut]:
    code = jit.compiler(next(iter(host_targets().values()))).machine_code(jit.Module(replay.source()))
    launch = ctypes.cast(cast(Any, scheduler().launch), ctypes.c_void_p).value or 0
    library: Any = jit.link(code, {"launch": launch}, ["replay"])
    library.detach()
    definition = _MethodDef(b"shortcut", library["replay"], _METH_FASTCALL, None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))  # a builtin reads it even as it is freed, at exit
    prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda state: new(ctypes.addressof(definition), state, None)


class CpuRecorder:
    def __init__(self) -> None:
        self._words: list[int] = [0, 0]
        self._slots: dict[int, Slot] = {}
        self._kept: list[Any] = []
        self._owned = 0
        self._instructions: list[int] = []
        self._words += map(id, [None, True, False, int, bool, range, tuple, np.ndarray, None])

    def constant(self, thing: Any) -> Slot:
        self._kept.append(thing)
        return self.word(id(thing))

    def word(self, value: int) -> Slot:
        if value not in self._slots:
            self._slots[value] = Slot(len(self._words))
            self._words.append(value)
        return self._slots[value]

    def do(self, operation: Operation, *operands: Slot) -> Slot:
        return self._append(operation, operands)[0]

    def recall(self, function: Callable[..., _Answer], key: Sequence[Slot], count: int) -> list[Slot]:
        unpack, pack = struct.Struct(f"8x{len(key)}q").unpack, struct.Struct(f"{count}q").pack

        def ask(subject: None, words: bytes) -> tuple[bytes] | None:
            return None if (found := function(*unpack(words))) is None else (pack(*found),)

        return self._recall(ask, Slot(Fixed.NONE), key, count)

    def inspect(self, function: Callable[[Any], _Answer], array: Slot, rank: int, count: int) -> list[Slot]:
        pack = struct.Struct(f"{count}q").pack

        def ask(subject: Any, words: bytes) -> tuple[bytes, Any] | None:
            # The key holds the dtype's address, which must not pass to another.
            return None if (found := function(subject)) is None else (pack(*found), subject.dtype)

        address, *key = self._append("fields", [array, self.word(rank)], 4 + 2 * rank)
        return [address, *self._recall(ask, array, key, count)]

    def launch(self, program: Any, arguments: Sequence[Slot], fail: Callable[..., None], *extras: Slot) -> None:
        heading = self.recall(program.heading, [arguments[position] for position in program.deciding], 3)
        [record] = self._append("launch", [*heading, *arguments])
        self._append("call_unless_none", [self.constant(partial(_report, fail)), record, *extras])

    def finish(self, declines_on: tuple[type[Exception], ...]) -> Shortcut:
        self._append("end", [])
        self._words[Fixed.DECLINES_ON] = id(declines_on)
        script = array("q", [self._owned, len(self._words), *[0] * self._owned, *self._words, *self._instructions])
        return _builtin_maker()((bytearray(script), declines_on, self._kept))

    def _recall(self, ask: Callable[[Any, bytes], Any], subject: Slot, key: Sequence[Slot], count: int) -> list[Slot]:
        operands = [self.constant(ask), self.constant([None]), subject, self.word(1), *key]
        return self._append("recall", operands, count, room=1 + len(key) + count)

    def _append(self, operation: str, operands: Sequence[Slot], results: int = 1, room: int = 0) -> list[Slot]:
        if operation in _GIVE_OBJECTS:
            self._owned += 1
            target = -self._owned
        else:
            target = len(self._words)
            self._words += [0] * results
        self._words += [0] * (len(operands) - len(self._words))  # there must be room to gather them
        header = _NUMBERS[operation], len(Header) + len(operands) + room, target, results, len(operands)
        self._instructions += [*header, *operands, *[0] * room]
        return [Slot(target + position) for position in range(results)]


def _report(fail: Callable[..., None], record: bytes, *extras: Any) -> None:
    fail(memoryview(record).cast("Q").tolist(), *extras)
