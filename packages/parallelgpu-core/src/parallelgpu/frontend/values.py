"""What the compiler knows of a Python object: a static description around IR values."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property
from types import CodeType, FunctionType, GeneratorType, MethodType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, Self, TypeAlias, cast, dataclass_transform

from .. import ir
from ..errors import CompileError
from .choices import Choice
from .sources import Source

if TYPE_CHECKING:
    from .compiler import Compiler
    from .failures import Reader


@dataclass_transform(eq_default=False, field_specifiers=(field,))
def value_class(cls: type[Any]) -> type[Any]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # making one, or a repr, would slow the import
    return dataclass(eq=False, repr=False)(cls)


@dataclass(eq=False)
class Identity:
    """Shared by all names of one mutable local object, so that a change through one reaches the others."""

    choice: Choice | None = None  # taking it gives the object a form that needs no identity
    ambiguous: bool = False  # which names share it depends on the path taken, so it can no longer change
    serial: int = field(default_factory=ir.next_serial)


@cache
def _essential_fields(cls: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(cls) if each.compare)


@value_class
class Val:
    """Never changed once made.

    Fields that hold Vals, IR values or an Identity, or tuples of those, are its *parts*, which may differ from
    path to path. The others must be hashable, and make up its *key*: where paths meet, Vals of one key merge part
    by part, and others form a Union. A field with `compare=False` is a hint, which a merge may drop.
    """

    serial: int = field(default_factory=ir.next_serial, init=False, compare=False, repr=False)
    is_rigid: ClassVar[bool] = False  # the keys of its parts are in its own, so a merge makes none of them a Union
    _anatomy = cast("tuple[Hashable, list[Part]] | None", None)

    def __repr__(self) -> str:
        shown = [f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr]
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def python_type(self) -> type:
        """The object's class in plain Python."""
        raise NotImplementedError

    def exact_type(self, c: "Compiler") -> type:
        """`python_type`, for a use that could tell a subclass from it."""
        return self.python_type

    @property
    def behaviour(self) -> type:
        """Where its methods and operators are looked up."""
        return self.python_type

    def attribute(self, c: "Compiler", name: str) -> "Val | None":
        """An attribute of the instance itself."""
        return None

    def assign(self, c: "Compiler", name: str, value: "Val") -> None:
        """Sets an attribute of the instance itself."""
        if self.python_type is type(None):
            c.fail_like(setattr, self, Static(name), self)
        raise CompileError(
            f"a loop body cannot set `{name}` on this {self.python_type.__name__}",
            "Store into an element of an array or a list instead.",
        )

    def to_python(self, read: "Reader") -> Any:
        """The object on the host, for a message or a result."""
        return f"<{self.python_type.__name__}>"

    def family(self) -> tuple[Hashable, Any]:
        """A key and a Shelf. Where local objects of one family but several forms meet, they move to one shelf."""
        return None, None

    def anatomy(self) -> tuple[Hashable, list["Part"]]:
        """Its key and its parts."""
        if self._anatomy is None:
            self._anatomy = self._dissect()
        return self._anatomy

    def _dissect(self) -> tuple[Hashable, list["Part"]]:
        key: list[Hashable] = [type(self)]
        parts: list[Part] = []
        for name in _essential_fields(cast(Any, type(self))):
            item = getattr(self, name)
            if _holds_parts(item):
                parts += item
                key.append(len(item))
            elif isinstance(item, PARTS):
                parts.append(item)
            else:
                key.append(item)
        key += [part.type for part in parts if isinstance(part, ir.Value)]
        if self.is_rigid:
            key += [part.anatomy()[0] for part in parts if isinstance(part, Val)]
        return tuple(key), parts

    def with_parts(self, parts: list["Part"]) -> Self:
        remaining = iter(parts)
        changed = {}
        for name in _essential_fields(cast(Any, type(self))):
            item = getattr(self, name)
            if _holds_parts(item):
                item = tuple([next(remaining) for _ in item])
            elif isinstance(item, PARTS):
                item = next(remaining)
            changed[name] = item
        return type(self)(**changed)

    def leaves(self) -> list[ir.Value | Identity]:
        found = []
        for part in self.anatomy()[1]:
            found += part.leaves() if isinstance(part, Val) else [part]
        return found

    def nested(self, since: int = 0) -> Iterator["Val"]:
        """This Val and all those within it, but for any that are older than a serial."""
        if self.serial > since:
            yield self
            for part in self.anatomy()[1]:
                if isinstance(part, Val):
                    yield from part.nested(since)

    @cached_property
    def bulk(self) -> int:
        """How many Vals `nested` gives."""
        return 1 + sum([part.bulk for part in self.anatomy()[1] if isinstance(part, Val)])

    def map_parts(self, change: Callable[[Any], Any]) -> Self:
        """With `change` applied to each direct part; the very same Val if none changes."""
        parts = self.anatomy()[1]
        changed = list(map(change, parts))
        return self if changed == parts else self.with_parts(changed)

    @property
    def is_constant(self) -> bool:
        """Whether `to_python` needs no launch, and gives an object that cannot change."""
        return False


Part: TypeAlias = Val | ir.Value | Identity
PARTS = (Val, ir.Value, Identity)


def _holds_parts(item: object) -> bool:
    return type(item) is tuple and len(item) > 0 and isinstance(item[0], PARTS)


@value_class
class Static(Val):
    """An object known at compile time: None, a string, a class, a module, an int beyond 64 bits."""

    object: Any

    @property
    def python_type(self) -> type:
        return type(self.object)

    @property
    def is_constant(self) -> bool:
        return True

    def _dissect(self) -> tuple[Hashable, list[Part]]:
        return (self.python_type, self.object if self.python_type in (str, bytes, int) else id(self.object)), []

    def to_python(self, read: "Reader") -> Any:
        return self.object


class _Unbound:
    """Stands in a variable that has no value."""


NONE, UNBOUND, NOT_IMPLEMENTED = Static(None), Static(_Unbound()), Static(NotImplemented)


def is_static(value: Val, target: object) -> bool:
    return isinstance(value, Static) and value.object is target


@value_class
class Union(Val):
    """One of several options, none itself a Union. The parts of the others hold arbitrary values."""

    tag: ir.Value  # an i32 position in `options`
    options: tuple[Val, ...]

    @property
    def python_type(self) -> type:
        return object

    def to_python(self, read: "Reader") -> Any:
        return self.options[read.scalar(self.tag)].to_python(read)


@value_class
class Pending(Val):
    """An object whose making is put off, in case its one user can do without it. No merge or loop carries one."""

    identity: Identity  # taking its choice makes the object at once

    def force(self, c: "Compiler") -> Val:
        """Makes the object, under all its names."""
        raise NotImplementedError

    def on_naming(self, c: "Compiler") -> None:
        """A variable of the user's now holds it."""

    def give_up(self) -> NoReturn:
        cast(Choice, self.identity.choice).take()


@value_class
class Producer(Val):
    """An iterable that builds its own loops."""

    def produce(self, c: "Compiler", run: Callable[[Val], Any], changing: Any) -> None:
        """The arguments are those of `iterate`."""
        raise NotImplementedError


@value_class
class Sequence(Val):
    """Anything that a `for` loop can walk by position."""

    unrolls: ClassVar[bool] = False  # its items are held apart, so constant positions are much cheaper

    def length(self, c: "Compiler") -> ir.Value:
        """An i64."""
        raise NotImplementedError

    def item(self, c: "Compiler", position: ir.Value) -> Val:
        """`position` is an i64 that is known to be in range."""
        raise NotImplementedError

    def set_item(self, c: "Compiler", position: ir.Value, value: Val) -> None:
        """Of a list. `value` may be a Union."""
        raise NotImplementedError

    # A loop walks with a cursor, an i64, which is the position unless a subclass has a better one.

    def first_cursor(self) -> ir.Value:
        return ir.const(ir.I64, 0)

    def is_past_end(self, c: "Compiler", cursor: ir.Value) -> ir.Value:
        return c.build.op("le", self.length(c), cursor)

    def next_cursor(self, c: "Compiler", cursor: ir.Value) -> ir.Value:
        return c.build.op("add", cursor, 1)

    def item_at_cursor(self, c: "Compiler", cursor: ir.Value) -> Val:
        return self.item(c, cursor)


@value_class
class Tuple(Sequence):
    items: tuple[Val, ...]
    cls: type = tuple
    unrolls = True

    @property
    def python_type(self) -> type:
        return self.cls

    @property
    def is_constant(self) -> bool:
        return self.cls is tuple and all(item.is_constant for item in self.items)

    def length(self, c: "Compiler") -> ir.Value:
        return ir.const(ir.I64, len(self.items))

    def item(self, c: "Compiler", position: ir.Value) -> Val:
        if not self.items:
            c.fail_with(IndexError, "tuple index out of range")  # no path gets here
        return c.switch(position, len(self.items), self.items.__getitem__)

    def attribute(self, c: "Compiler", name: str) -> Val | None:
        return dict(zip(getattr(self.cls, "_fields", ()), self.items, strict=False)).get(name)

    def to_python(self, read: "Reader") -> Any:
        return tuple.__new__(self.cls, [item.to_python(read) for item in self.items])


@value_class
class Mapping(Val):
    """Vals under constant keys, such as the keyword arguments of a call."""

    keys: tuple[Hashable, ...]
    values: tuple[Val, ...]

    @staticmethod
    def of(items: dict[Any, Val]) -> "Mapping":
        return Mapping(tuple(items), tuple(items.values()))

    @property
    def python_type(self) -> type:
        return dict

    def as_dict(self) -> dict[Any, Val]:
        return dict(zip(self.keys, self.values, strict=True)) if self.keys else {}

    def to_python(self, read: "Reader") -> Any:
        return {key: value.to_python(read) for key, value in self.as_dict().items()}


NO_KEYWORDS = Mapping((), ())


@value_class
class Container(Val):
    """A dict, a set or the like, made in the loop body. `methods` is a class that imitates it on its fields."""

    methods: Any
    fields: Mapping

    @property
    def python_type(self) -> type:
        return cast(type, self.methods.stands_for)

    @property
    def behaviour(self) -> type:
        return cast(type, self.methods)

    def attribute(self, c: "Compiler", name: str) -> Val | None:
        if hasattr(self.python_type, name) and not hasattr(self.methods, name) and name not in self.fields.keys:
            raise CompileError(f"a loop body cannot use `{self.python_type.__name__}.{name}` on one that it has made")
        return self.fields.as_dict().get(name)

    def as_dict(self) -> dict[str, Val]:
        """Of a dict that holds keyword arguments."""
        keys, values = (getattr(each, "items", None) for each in self.fields.values[:2])
        if keys is None or values is None or not all(isinstance(key, Static) for key in keys):
            raise CompileError("the names of keyword arguments must be known when compiling", "Pass each by name.")
        return {key.object: value for key, value in zip(keys, values, strict=True)}

    def to_python(self, read: "Reader") -> Any:
        return self.methods.rebuild(**self.fields.to_python(read))


@value_class
class Record(Val):
    """An instance of a Python class, made inside the loop body."""

    cls: type
    names: tuple[str, ...]
    values: tuple[Val, ...]
    identity: Identity
    birth: Val = NONE  # see `data.births`

    @property
    def python_type(self) -> type:
        return self.cls

    def family(self) -> tuple[Hashable, Any]:
        return (self.cls, self.names), self.identity.choice

    def as_dict(self) -> dict[str, Val]:
        return dict(zip(self.names, self.values, strict=True))

    def attribute(self, c: "Compiler", name: str) -> Val | None:
        return self.as_dict().get(name)

    def assign(self, c: "Compiler", name: str, value: Val) -> None:
        changed = self.as_dict() | {name: value}
        c.mutate(self.identity, replace(self, names=tuple(changed), values=tuple(changed.values())))

    def to_python(self, read: "Reader") -> Any:
        instance: Any = object.__new__(self.cls)
        for name, value in self.as_dict().items():
            object.__setattr__(instance, name, value.to_python(read))
        return instance


@value_class
class Host(Val):
    """A captured object that stays on the host. Its attributes are captured in turn, afresh at each call."""

    source: Source
    cls: type

    @property
    def python_type(self) -> type:
        return self.cls

    def to_python(self, read: "Reader") -> Any:
        return read.source(self.source)


class HostCell(NamedTuple):
    function: Source
    position: int


class LocalCell:
    """The key under which the compiler's state holds a cell variable of an inlined function."""


@value_class
class Function(Val):
    code: CodeType
    home: Source  # the captured function that supplies the globals: this one, or the one that defines it
    cells: tuple[HostCell | LocalCell, ...]
    defaults: Val | None = None  # None: as captured from `home`
    keyword_defaults: Val | None = None

    @property
    def python_type(self) -> type:
        return FunctionType

    def to_python(self, read: "Reader") -> Any:
        if self.defaults is None:
            return read.source(self.home)
        return super().to_python(read)


@value_class
class Bound(Val):
    """A method with its instance, or a `functools.partial`."""

    function: Val
    args: tuple[Val, ...]
    keywords: Mapping = NO_KEYWORDS
    is_rigid = True  # so that each class's method meets only instances of that class

    @property
    def python_type(self) -> type:
        return MethodType


@value_class
class Generator(Val):
    """A generator that has not started. A loop over it inlines the loop's body at each `yield`."""

    function: Function
    arguments: Mapping
    identity: Identity

    @property
    def python_type(self) -> type:
        return GeneratorType


@value_class
class Deferred(Val):
    """A call that the host makes after the launch, if a message needs it: formatting, or making an exception."""

    function: Val
    args: tuple[Val, ...]
    keywords: Mapping = NO_KEYWORDS

    @property
    def python_type(self) -> type:
        raise CompileError(
            "a loop body can make text or an exception only to raise or print it",
            "Store numbers in the loop, and format them after it.",
        )

    def to_python(self, read: "Reader") -> Any:
        args = [arg.to_python(read) for arg in self.args]
        return self.function.to_python(read)(*args, **self.keywords.to_python(read))
