"""Python's data model over Vals: calls, attributes and truth. Every Python function is inlined."""

import inspect
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from operator import attrgetter
from types import CodeType, FunctionType, MemberDescriptorType, MethodDescriptorType, ModuleType, WrapperDescriptorType
from typing import Any, TypeAlias, TypeVar

from .. import ir
from ..errors import CompileError, Location, unsupported
from .arguments import bind
from .budget import Budget
from .choices import Choice, Redo
from .failures import constant_of
from .flow import Flow, State
from .folding import is_too_large
from .frames import Frame
from .iteration import RolledLoop
from .loops import Draft
from .numbers import Number, boolean, is_settled_number
from .rules import RULES, Rule, name_of, rule_for
from .sources import Source, Sources
from .values import (
    NONE,
    Bound,
    Container,
    Deferred,
    Function,
    Generator,
    Host,
    Identity,
    Mapping,
    Pending,
    Record,
    Static,
    Union,
    Val,
)

MAX_CALL_DEPTH = 40
MAX_PINNED = 8  # the longest axis of a captured array for which its arithmetic is compiled apart
# Their contents are taken as constants, and their Python functions are not compiled unless a rule says so.
FIXED_MODULES = frozenset({"builtins", "math", "cmath", "operator", "_operator", "numpy", "parallelgpu"})
# Their decorators, such as `njit` and `cache`, only make a function faster, so the function itself is compiled.
WRAPPING_MODULES = frozenset({"numba", "functools"})
_BUILT_IN_METHODS = MethodDescriptorType, WrapperDescriptorType
_is_constant = attrgetter("is_constant")
_HEAP_TYPE = 1 << 9  # the flag of a class that a `class` statement makes

T = TypeVar("T")
C = TypeVar("C", bound=Choice)


def is_fixed(thing: Any) -> bool:
    module = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    if isinstance(thing, FunctionType):  # `functools.wraps` copies a __module__
        module = thing.__globals__.get("__name__")
    if module == "builtins" and (isinstance(thing, FunctionType) or getattr(thing, "__flags__", 0) & _HEAP_TYPE):
        return False  # defined by `exec`, in a scope without a __name__
    return isinstance(module, str) and module.partition(".")[0] in FIXED_MODULES


Naming: TypeAlias = tuple[Location | None, str, Val]  # a value that a line gives to a variable


class _Spent:
    """What an iterator becomes once a loop has taken it."""


class Compiler(Flow):
    def __init__(self, sources: Sources, capturer: Callable[["Compiler", Source], Val], python_float: ir.Type) -> None:
        super().__init__(python_float)
        self.sources = sources
        self.scratch_bytes = 0
        self.room_bytes = 0  # of those, for a list or an array whose size is not known when compiling
        self.owner: object = None  # stands for the Gpu, whose buffers alone may be captured
        self.namings: dict[Hashable, Naming] | None = None  # kept only for an explanation
        self.finishers: list[Callable[[], None]] = []  # run in order, once the whole body is compiled
        self.place: Hashable = None  # the statement being compiled, and the calls that lead to it
        self.recursive: set[CodeType] = set()  # the user's functions that have been seen to call themselves
        self.globals: dict[tuple[str, str], Val] = {}  # by a function's source and a name
        self.latest_choice = 0  # when one was last born
        self.budget = Budget()
        self.loops: list[Draft] = []  # those that are being compiled, from the outermost in
        self.headers: dict[ir.Loop, State] = {}  # what is alive at the start of each round
        self.short_loops: list[RolledLoop] = []  # those being compiled that could be unrolled
        self.pinned: dict[ir.Value, ir.Value] = {}  # the parameters that have become constants
        self.lanes: dict[ir.Value, int] = {}  # as in Kernel
        self.ordered = False  # likewise
        self._choices: dict[Any, Any] = {}
        self._capturer = capturer
        self._captured: dict[str, Val] = {}
        self._classes: set[type] = set()
        self._constants: dict[int, Val] = {}
        self._calls: list[tuple[CodeType, int]] = []  # the functions being inlined, and when each call began
        self._services: dict[Any, Any] = {}

    def close(self) -> None:
        """Breaks its cycles, which would keep the user's data alive and burden the garbage collector."""
        self.sources.objects.clear()
        vars(self).clear()

    def service(self, kind: Callable[["Compiler"], T]) -> T:
        """This compilation's one instance of a class, for the layers above to keep their state in."""
        if kind not in self._services:
            self._services[kind] = kind(self)
        return self._services[kind]  # type: ignore[no-any-return]

    def choice(self, kind: type[C]) -> C:
        """The one for the current place."""
        key = kind, self.place
        if key not in self._choices:
            self._choices[key] = kind()
            self.latest_choice = self._choices[key].born
        return self._choices[key]  # type: ignore[no-any-return]

    def choices(self) -> Iterable[Choice]:
        return self._choices.values()

    def capture(self, source: Source) -> Val:
        if source.variable not in self._captured:
            self._captured[source.variable] = self._capturer(self, source)
        return self._captured[source.variable]

    def constant(self, thing: Any) -> Val:
        if (found := self._constants.get(id(thing))) is None:  # the Val or `sources` keeps it alive
            found = Static(thing) if rule_for(thing) else self.capture(self.sources.constant(thing))
            self._constants[id(thing)] = found
        return found

    def known(self, extent: ir.Value) -> ir.Value:
        """A constant in place of a parameter that is small in this call. Another value will be compiled apart."""
        source = self.sources.params.get(extent)  # type: ignore[call-overload]
        if source and 0 <= self.sources[source] <= MAX_PINNED:
            self.pinned[extent] = ir.const(extent.type, self.sources.pin(source))
        return self.pinned.get(extent, extent)

    def as_in_this_call(self, value: ir.Value) -> ir.Value:
        """A constant for what depends only on captured integers, such as a test that ends a recursion.

        Other values of them will be compiled apart.
        """
        operations, params, pending = set[ir.Op](), set[Any](), [value]
        while pending:
            if isinstance(each := pending.pop(), ir.Op):
                pending += () if each in operations else each.args
                operations.add(each)
            elif each in self.sources.params and each.type.kind != "f":
                params.add(each)
            elif not isinstance(each, ir.Const):
                return value
        known: dict[ir.Value, ir.Value] = {
            p: ir.const(p.type, self.sources.pin(self.sources.params[p])) for p in params
        }
        for op in sorted(operations, key=lambda op: op.serial):
            known[op] = self.build.op(op.name, *(known.get(arg, arg) for arg in op.args), to=op.type)
        return known.get(value, value)

    def decided(self, name: str, a: ir.Value, b: ir.Value) -> ir.Value:
        """An "eq" or "ne" of two integers. Between parameters and constants it is a constant, as in this call."""
        result = self.build.op(name, a, b)
        operands = [each.value if isinstance(each, ir.Const) else self.sources.params.get(each) for each in (a, b)]  # type: ignore[call-overload]
        if isinstance(result, ir.Const) or None in operands:
            return result
        return ir.const(ir.BOOL, self.sources.pin(self.sources.read("{} == {}", *operands)) == (name == "eq"))

    # Calls

    def call(self, callee: Val, /, *args: Val, **keywords: Val) -> Val:
        match callee:
            case Static():
                return self._call_object(callee.object, args, keywords)
            case Function():
                return self._inline(callee, args, keywords)
            case Bound():
                return self.call(callee.function, *callee.args, *args, **(callee.keywords.as_dict() | keywords))
            case Union():
                return self.split(callee, lambda option: self.call(option, *args, **keywords))
            case Host(source, cls) if cls in _BUILT_IN_METHODS:
                return self._call_object(self.sources.pin(source), args, keywords)
            case Host(source, cls) if cls.__module__.partition(".")[0] in WRAPPING_MODULES:
                if hasattr(self.sources[source], "__wrapped__"):
                    return self.call(self.capture(self.sources.read("{}.__wrapped__", source)), *args, **keywords)
        if method := self.method(callee, "__call__"):
            return self.call(method, *args, **keywords)
        self.fail_with(TypeError, "{!r} object is not callable", Static(callee.python_type.__name__))

    def apply(self, function: Any, /, *args: Val, **keywords: Val) -> Val:
        """Calls one of the library's own functions, or one that has a rule."""
        return self.call(self.constant(function), *args, **keywords)

    def _call_object(self, target: Any, args: tuple[Val, ...], keywords: dict[str, Val]) -> Val:
        if type(target) in _BUILT_IN_METHODS:
            if args and isinstance(args[0], Container) and (method := self.method(args[0], target.__name__)):
                return self.call(method, *args[1:], **keywords)
            target = RULES.get((target.__objclass__, target.__name__), target)
        if rule := rule_for(target):
            return self._follow(rule, args, keywords)
        if isinstance(target, type) and issubclass(target, BaseException):
            return Deferred(Static(target), args, Mapping.of(keywords))
        if isinstance(target, type):
            rule = RULES.get((type(target), "__call__")) or RULES[type, "__call__"]
            return self._follow(rule, (Static(target), *args), keywords)
        if not callable(target):
            self.fail_with(TypeError, "{!r} object is not callable", Static(type(target).__name__))
        unsupported(f"call `{name_of(target)}`")

    def _follow(self, rule: Rule, args: tuple[Val, ...], keywords: dict[str, Val]) -> Val:
        values = [*args, *keywords.values()]
        if rule.fold and all(map(_is_constant, values)) and (folded := self._fold(rule.fold, args, keywords)):
            return folded
        if rule.plain:
            return self.apply(rule.function, *args, **keywords)
        for position, value in enumerate(() if rule.unions and rule.low_bits else values):
            if isinstance(value, Union) and not rule.unions:
                return self.split(value, partial(self._follow_with, rule, values, position, tuple(keywords)))
            if isinstance(value, Number) and not rule.low_bits:
                values[position] = self.fitting(value)
            elif isinstance(value, Pending) and not rule.low_bits:
                values[position] = value.force(self)
        named = dict(zip(keywords, values[len(args) :], strict=True)) if keywords else keywords
        try:
            return rule.function(self, *values[: len(args)], **named) or NONE
        except (TypeError, AttributeError) as error:
            wrong_kind = isinstance(error, AttributeError) and any(error.obj is value for value in values)
            if error.__traceback__ and error.__traceback__.tb_next and not wrong_kind:
                raise
            unsupported(f"call `{rule.name}` with these arguments")

    def _fold(self, function: Callable[..., Any], args: tuple[Val, ...], keywords: dict[str, Val]) -> Val | None:
        call = partial(function, *map(constant_of, args), **{k: constant_of(v) for k, v in keywords.items()})
        try:
            if is_too_large(function, *call.args, **call.keywords):
                return None
            result = call()
        except Exception:
            self.fail(Deferred(Static(function), args, Mapping.of(keywords)))
        return self.constant(result)

    def _follow_with(self, rule: Rule, values: list[Val], position: int, names: tuple[str, ...], option: Val) -> Val:
        values, count = [*values[:position], option, *values[position + 1 :]], len(values) - len(names)
        return self._follow(rule, tuple(values[:count]), dict(zip(names, values[count:], strict=True)))

    def _inline(self, function: Function, args: tuple[Val, ...], keywords: dict[str, Val]) -> Val:
        arguments = bind(self, function, args, keywords)
        if function.code.co_flags & inspect.CO_GENERATOR:
            return Generator(function, Mapping.of(arguments), Identity())
        if len(self._calls) >= MAX_CALL_DEPTH:
            raise CompileError(
                f"calls nest more than {MAX_CALL_DEPTH} deep, at `{function.code.co_name}`",
                "Recursion must end at a depth known when compiling. Write it as a loop, with a list for a stack.",
            )
        code, began = function.code, self.budget.steps
        if not function.home.fixed:
            self._notice_recursion(code)
            self.budget.inline(code, self.place, code in self.recursive)
        self._calls.append((code, ir.next_serial()))
        try:
            result = Frame(self, function).call(arguments)
        finally:
            self._calls.pop()
        if not function.home.fixed:
            self.budget.forecast(id(code), began, self.budget.mentions[id(code)])
        return result

    def call_outermost(self, function: Val, *args: Val) -> Val:
        """No statement surrounds this call, yet a guess may prove wrong as its returns meet."""
        start = self.checkpoint()
        while True:
            try:
                return self.call(function, *args)
            except Redo as redo:
                redo.learn()
                self.restore(start)

    def run_generator(self, generator: Generator, on_yield: Callable[[Val], Any]) -> Val:
        return Frame(self, generator.function, on_yield).call(generator.arguments.as_dict())

    def _notice_recursion(self, code: CodeType) -> None:
        for outer, began in self._calls[1:]:
            if outer is code and code not in self.recursive:  # its first call, too, may end the recursion
                raise Redo(began, partial(self.recursive.add, code))

    def spend(self, iterable: Val) -> None:
        """An iterator, which has an identity, gives its items once. The compiler keeps no position in it."""
        if hasattr(iterable.python_type, "__next__"):
            self.mutate(iterable.identity, Static(_Spent()))  # type: ignore[attr-defined]

    # Attributes

    def attribute(self, owner: Val, name: str) -> Val | None:
        """`getattr`, or None if there is no such attribute. `owner` is no Union."""
        is_class = isinstance(owner, Static) and isinstance(owner.object, type)
        member = None if is_class else self._member(owner.behaviour, name)
        if isinstance(member, Rule) and member.is_property:
            return self._follow(member, (owner,), {})
        is_library_constant = isinstance(owner, Static) and is_fixed(owner.python_type)
        if not isinstance(member, Rule | property) or (is_library_constant and isinstance(member, property)):
            if (found := owner.attribute(self, name)) is not None:
                return found
            if isinstance(owner, Static | Host):
                return self.captured_attribute(owner, name)
            if isinstance(owner, Function) and owner.defaults is None:
                return self.captured_attribute(Host(owner.home, FunctionType), name)
        return self.method(owner, name)

    def method(self, owner: Val, name: str, after: type | None = None) -> Val | None:
        """An attribute found on the class, bound to the instance; as for an operator, or `super(after, owner)`."""
        cls = owner.behaviour
        if cls is _Spent:
            raise CompileError("a loop body can take the items of an iterator only once", "Make a list of it first.")
        member = self._member(self._pinned_class(cls), name, after)
        if isinstance(member, Rule):
            return Bound(Static(member), (owner,))
        if member is _MISSING:
            return None
        holder = next(each for each in _bases(cls, after) if name in vars(each))
        source = self.sources.read("{}.__dict__[{}]", self._home(holder), name, label=f"{holder.__name__}.{name}")
        if not isinstance(member, FunctionType | property | staticmethod | classmethod):
            is_unset_slot = isinstance(owner, Record) and isinstance(member, MemberDescriptorType)
            if hasattr(type(member), "__get__") and not is_unset_slot:
                unsupported(f"use `{name_of((cls, name))}`")
            return None if hasattr(type(member), "__get__") else self.capture(source)
        if isinstance(member, FunctionType):
            return Bound(self.capture(source), (owner,))
        self.sources.require("type({}) is {}", source, type(member))
        if isinstance(member, property):
            return self.call(self.capture(self.sources.read("{}.fget", source)), owner)
        function = self.capture(self.sources.read("{}.__func__", source))
        return Bound(function, (Static(cls),)) if isinstance(member, classmethod) else function

    def has_method(self, owner: Val, name: str) -> bool:
        member = self._member(self._pinned_class(owner.behaviour), name)
        return member is not _MISSING and member is not None

    def _pinned_class(self, cls: type) -> type:
        """A name that it or a base gains before a later call may hide another, or give it an operator."""
        if cls not in self._classes:
            self._classes.add(cls)
            for each in cls.__mro__:
                if each.__flags__ & _HEAP_TYPE:
                    self.sources.pin(self.sources.read("tuple({}.__dict__)", self._home(each)))
        return cls

    def _member(self, cls: type, name: str, after: type | None = None) -> Any:
        for each in _bases(cls, after):
            if (member := RULES.get((each, name)) or vars(each).get(name, _MISSING)) is not _MISSING:
                return member
        return _MISSING

    def _home(self, thing: Any) -> Source:
        fixed = is_fixed(thing if isinstance(thing, type | ModuleType) else type(thing))
        return self.sources.constant(thing, getattr(thing, "__name__", ""), fixed)

    def captured_attribute(self, owner: Static | Host, name: str) -> Val | None:
        source = owner.source if isinstance(owner, Host) else self._home(owner.object)
        if not hasattr(self.sources[source], name):
            self.sources.require("not hasattr({}, {})", source, name)
            return None
        return self.capture(self.sources.read("getattr({}, {})", source, name, label=f"{source.label}.{name}"))

    def truth(self, value: Val) -> ir.Value:
        if isinstance(value, Number):
            return self.build.cast(self.fitting(value).bits, ir.BOOL)
        if isinstance(value, Union) and all(map(is_settled_number, value.options)):
            return self.truth(self.blend(value, lambda option: boolean(self.truth(option))))
        return self.truth(self.apply(bool, value))


_MISSING = object()


def _bases(cls: type, after: type | None) -> tuple[type, ...]:
    return cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
