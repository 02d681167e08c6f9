"""Writes the native function that replays a recorded call.

One interpreter serves every loop, so recording takes a fraction of a millisecond where compiling would take tens.
A script is 64-bit words: the number of slots below zero, the number of the others, the first contents of all of
them, then instructions. An instruction is a `Header` and the numbers of its operands' slots. Slots below zero own
a reference to an object, and the others hold words or borrowed references.

It uses only CPython's public functions, and the fields that `Fields` lists.
"""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from typing import get_args

from parallelgpu.backend.shortcuts import Operation

from .assembly import Function, Reg, Variable, constant, word

OPERATIONS = (*get_args(Operation), "fields", "recall", "launch", "call_unless_none", "end")
Header = IntEnum("Header", "OPERATION LENGTH TARGET RESULTS OPERANDS", start=0)
Fixed = IntEnum(
    "Fixed", "BODY SPACE NONE TRUE FALSE INT BOOL RANGE TUPLE NDARRAY DECLINES_ON", start=0
)  # the first slots
_NULL = Reg("ptr", 0, "null")


class Fields(ctypes.Structure):
    """The start of NumPy's PyArrayObject_fields. Every object starts with the first two."""

    _fields_ = (
        ("counts", ctypes.c_char * (object.__basicsize__ - 8)),
        ("type", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("base", ctypes.c_void_p),
        ("dtype", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


def source() -> str:
    """A METH_FASTCALL function, whose `self` is a tuple that starts with the script as a bytearray."""
    return _Interpreter().code.text("define ptr @replay(ptr %self, ptr %args, i64 %count) nounwind")


class _Interpreter:
    def __init__(self) -> None:
        code = self.code = Function()
        self._stop, self._leave, dispatch = map(code.label, ("stop", "leave", "dispatch"))
        first = code.call("ptr", "PyTuple_GetItem", Reg("ptr", 0, "%self"), word(0))
        script = code.call("ptr", "PyByteArray_AsString", first)
        owned, others = self._get(script, 0), self._get(script, 1)
        size, contents = code.binary("add", owned, others), code.address("i64", script, 2)
        # Twice the slots, as an instruction may gather as many again.
        frame = code.define("ptr", 0, f"alloca [2 x i64], {size}")
        code.call("ptr", "memcpy", frame, contents, code.binary("mul", size, 8))
        self._slots, self._gathered = code.address("i64", frame, owned), code.address("i64", frame, size)
        for slot in (Fixed.BODY, Fixed.SPACE):
            self._put(self._slots, slot, self._get(Reg("ptr", 0, "%args"), slot))
        self._launched, self._outcome = Variable(code, [constant("i1", 0)]), Variable(code, [_NULL])
        cursor = Variable(code, [code.address("i64", contents, size)])

        code.enter(dispatch)
        [self._at] = cursor.get()
        cursor.set([code.address("i64", self._at, self._header(Header.LENGTH))])
        labels = [code.label(name) for name in OPERATIONS]
        cases = " ".join(f"i64 {number}, label %{label}" for number, label in enumerate(labels))
        code.do(f"switch {self._header(Header.OPERATION)}, label %{self._stop} [{cases}]")
        for name, label in zip(OPERATIONS, labels, strict=True):
            code.start(label)
            if result := getattr(self, f"_{name}")():
                self._give(0, result)
                if result.element == "ptr":
                    self._require(code.compare("ne", result, _NULL))
            code.goto(dispatch)

        code.start(self._stop)
        self._decline()
        code.enter(self._leave)
        with code.counting(owned) as index:
            code.call("void", "Py_DecRef", self._get(frame, index, "ptr"))
        code.call("void", "Py_IncRef", outcome := self._outcome.get()[0])  # both allow null
        code.do(f"ret {outcome}")

    def _decline(self) -> None:
        code = self.code
        code.require(code.binary("xor", self._launched.get()[0], 1), self._leave)
        with code.when(code.compare("ne", code.call("ptr", "PyErr_Occurred"), _NULL)):
            expected = code.call("i32", "PyErr_ExceptionMatches", self._fixed(Fixed.DECLINES_ON))
            code.require(code.compare("ne", expected, 0), self._leave)
            code.call("void", "PyErr_Clear")
        self._outcome.set([self._fixed(Fixed.FALSE)])

    # Access to the script and the slots

    def _get(self, base: Reg, index: Reg | int, element: str = "i64") -> Reg:
        return self.code.load(element, 0, self.code.address("i64", base, index))

    def _put(self, base: Reg, index: Reg | int, value: Reg) -> None:
        self.code.store(self.code.address("i64", base, index), value)

    def _header(self, field: Header) -> Reg:
        return self._get(self._at, field)

    def _fixed(self, slot: Fixed) -> Reg:
        return self._get(self._slots, slot, "ptr")

    def _word(self, position: Reg | int, element: str = "i64") -> Reg:
        slot = self._get(self.code.address("i64", self._at, len(Header)), position)
        return self._get(self._slots, slot, element)

    def _object(self, position: int) -> Reg:
        return self._word(position, "ptr")

    def _give(self, position: Reg | int, value: Reg) -> None:
        self._put(self.code.address("i64", self._slots, self._header(Header.TARGET)), position, value)

    def _gather(self, start: int) -> Reg:
        """Lays the operands from `start` on side by side, and gives their number."""
        code = self.code
        count = code.binary("sub", self._header(Header.OPERANDS), start)
        with code.counting(count) as index:
            self._put(self._gathered, index, self._word(code.binary("add", index, start)))
        return count

    def _field(self, thing: Reg, name: str, element: str = "ptr") -> Reg:
        return self.code.load(element, 0, self.code.address("i8", thing, getattr(Fields, name).offset))

    def _has_class(self, thing: Reg, cls: Fixed) -> Reg:
        return self.code.compare("eq", self._field(thing, "type"), self._fixed(cls))

    def _require(self, condition: Reg) -> None:
        self.code.require(condition, self._stop, expect=True)

    def _succeeded(self) -> Reg:
        return self.code.compare("eq", self.code.call("ptr", "PyErr_Occurred"), _NULL)

    # The operations. A null object stops the call.

    def _attribute(self) -> Reg:
        return self.code.call("ptr", "PyObject_GetAttr", self._object(0), self._object(1))

    def _item(self) -> Reg:
        return self.code.call("ptr", "PyObject_GetItem", self._object(0), self._object(1))

    def _call(self, function: str = "PyObject_Vectorcall") -> Reg:
        return self.code.call("ptr", function, self._object(0), self._gathered, self._gather(1), _NULL)

    def _method(self) -> Reg:
        return self._call("PyObject_VectorcallMethod")

    def _call_unless_none(self) -> None:
        with self.code.when(self.code.compare("ne", self._object(1), self._fixed(Fixed.NONE))):
            self._give(0, result := self._call())
            self._require(self.code.compare("ne", result, _NULL))

    def _axes(self) -> Reg:
        code, space = self.code, self._object(0)
        axes, done = Variable(code, [space]), code.label("made")

        def case(cls: Fixed, make: Callable[[], None]) -> None:
            with code.when(self._has_class(space, cls)):
                make()
                code.call("void", "Py_IncRef", space)
                code.leave_for(done)

        def wrap() -> None:
            axes.set([single := code.call("ptr", "PyTuple_New", word(1))])
            self._require(code.compare("ne", single, _NULL))
            code.call("i32", "PyTuple_SetItem", single, word(0), space)

        case(Fixed.INT, wrap)
        case(Fixed.RANGE, wrap)
        case(Fixed.TUPLE, lambda: None)
        axes.set([code.call("ptr", "PyObject_CallOneArg", self._object(1), space)])
        code.enter(done)
        return axes.get()[0]

    def _box(self) -> Reg:
        return self.code.call("ptr", "PyLong_FromLongLong", self._word(0))

    def _copy(self) -> Reg:
        return self.code.call("ptr", "PyBytes_FromStringAndSize", self._object(0), self._word(1))

    def _integer(self) -> Reg:
        code, number, overflow = self.code, self._object(0), self.code.reserve("i32")
        self._require(code.binary("or", self._has_class(number, Fixed.INT), self._has_class(number, Fixed.BOOL)))
        value = code.call("i64", "PyLong_AsLongLongAndOverflow", number, overflow)
        self._require(code.compare("eq", code.load("i32", 0, overflow), 0))
        return value

    def _real(self) -> Reg:
        value = self.code.call("double", "PyFloat_AsDouble", self._object(0))
        with self.code.when(self.code.compare("oeq", value, -1.0), expect=False):
            self._require(self._succeeded())
        return value

    def _linear(self) -> Reg:
        code = self.code
        total = Variable(code, [self._word(0)])
        with code.counting(code.binary("lshr", self._header(Header.OPERANDS), 1)) as index:
            term, factor = (self._word(code.binary("add", code.binary("shl", index, 1), k)) for k in (1, 2))
            total.set([code.binary("add", total.get()[0], code.binary("mul", term, factor))])
        return total.get()[0]

    def _mul(self) -> Reg:
        return self.code.binary("mul", self._word(0), self._word(1))

    def _min(self) -> Reg:
        return self.code.intrinsic("smin", self._word(0), self._word(1))

    def _max(self) -> Reg:
        return self.code.intrinsic("smax", self._word(0), self._word(1))

    def _is(self) -> None:
        self._require(self.code.compare("eq", self._object(0), self._object(1)))

    def _is_a(self) -> None:
        self._require(self.code.compare("eq", self._field(self._object(0), "type"), self._object(1)))

    def _equal(self) -> None:
        py_eq = constant("i32", 2)
        found = self.code.call("i32", "PyObject_RichCompareBool", self._object(0), self._object(1), py_eq)
        self._require(self.code.compare("eq", found, 1))

    def _true(self) -> None:
        self._require(self.code.compare("eq", self.code.call("i32", "PyObject_IsTrue", self._object(0)), 1))

    def _within(self) -> None:
        value, low, high = map(self._word, range(3))
        self._require(self.code.compare("sle", low, value))
        self._require(self.code.compare("sle", value, high))

    def _apart(self) -> None:
        code = self.code
        a, a_size, b, b_size = map(self._word, range(4))
        end = code.intrinsic("smin", code.binary("add", a, a_size), code.binary("add", b, b_size))
        self._require(code.compare("sle", end, code.intrinsic("smax", a, b)))

    def _fields(self) -> None:
        """Of an array and its rank: its address, that modulo 8, its dtype and flags, then each extent and stride."""
        code, array, rank = self.code, self._object(0), self._word(1)
        with code.when(code.binary("xor", self._has_class(array, Fixed.NDARRAY), 1), expect=False):
            is_array = code.call("i32", "PyType_IsSubtype", self._field(array, "type"), self._fixed(Fixed.NDARRAY))
            self._require(code.compare("ne", is_array, 0))
        self._require(code.compare("eq", code.resize(self._field(array, "rank", "i32"), "i64"), rank))
        address, flags = self._field(array, "data", "i64"), code.resize(self._field(array, "flags", "i32"), "i64")
        for number, value in enumerate([address, code.binary("and", address, 7), self._field(array, "dtype"), flags]):
            self._give(number, value)
        with code.counting(rank) as axis:
            for first, name in enumerate(("shape", "strides"), 4):
                position = code.binary("add", code.binary("shl", axis, 1), first)
                self._give(position, self._get(self._field(array, name), axis))

    def _recall(self) -> None:
        """Of a function, a list that keeps its last answer, a subject, and a key that starts with a word that is not 0.

        The last key and its results follow the operands, in the script. Only a holder of the GIL touches them.
        """
        code, operands = self.code, self._header(Header.OPERANDS)
        last_key = code.address("i64", self._at, code.binary("add", operands, len(Header)))
        length, count = code.binary("sub", operands, 3), self._header(Header.RESULTS)
        results, ask, done = code.address("i64", last_key, length), code.label("ask"), code.label("recalled")
        with code.counting(length) as index:
            same = code.compare("eq", self._word(code.binary("add", index, 3)), self._get(last_key, index))
            code.require(same, ask, expect=True)
        with code.counting(count) as index:
            self._give(index, self._get(results, index))
        code.goto(done)

        code.start(ask)
        size = code.binary("mul", self._gather(3), 8)
        key, arguments = code.call("ptr", "PyBytes_FromStringAndSize", self._gathered, size), code.reserve("[2 x ptr]")
        self._require(code.compare("ne", key, _NULL))
        self._put(arguments, 0, self._object(2))
        self._put(arguments, 1, key)
        answer = code.call("ptr", "PyObject_Vectorcall", self._object(0), arguments, word(2), _NULL)
        code.call("void", "Py_DecRef", key)
        self._require(code.compare("ne", answer, _NULL))
        with code.when(code.compare("eq", answer, self._fixed(Fixed.NONE))):
            code.call("void", "Py_DecRef", answer)
            code.leave_for(self._stop)
        code.call("ptr", "memcpy", last_key, self._gathered, size)
        words = code.call("ptr", "PyBytes_AsString", code.call("ptr", "PyTuple_GetItem", answer, word(0)))
        with code.counting(count) as index:
            self._put(results, index, value := self._get(words, index))
            self._give(index, value)
        code.call("i32", "PyList_SetItem", self._object(1), word(0), answer)  # last, as it may run a finaliser
        code.enter(done)

    def _launch(self) -> Reg:
        self._launched.set([constant("i1", 1)])
        self._gather(0)
        return self.code.call("ptr", "launch", self._gathered)

    def _end(self) -> None:
        self._outcome.set([self._fixed(Fixed.TRUE)])
        self.code.leave_for(self._leave)
