"""Compiles loads and stores on a schema's columns, and records how each call packs them."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial, reduce, singledispatch
from itertools import combinations
from typing import Any, TypeAlias, cast

from .. import ir
from ..errors import unsupported
from ..frontend.compiler import Compiler
from ..frontend.failures import Reader, constant_of
from ..frontend.merging import options_of
from ..frontend.numbers import Number, machine_cast
from ..frontend.sources import Source
from ..frontend.values import NONE, Static, Tuple, Val, value_class
from .arrays import ZERO, locate
from .copying import ARRAYS
from .lessons import Lessons, Recompile
from .packing import Packing, once
from .planes import Encoding, PlaneName, working, write_back
from .scalars import UNSIGNED, Constant, Scalar
from .schema import Column, Kind, Link, Pool, Schema
from .storages import Backing, Storages

Call: TypeAlias = tuple[Any, ...]  # a function, and the arguments that follow a Packing


class Heap:
    """`Compiler.service` gives the one for the host's objects, which are packed afresh at each call."""

    def __init__(self, c: Compiler, source: Source | None = None) -> None:
        """`source` gives a Packing."""
        if source is None:
            schema = cast(Schema, c.service(Lessons)[Schema])
            source = c.sources.read("{}({}, {})", Packing, c.sources.constant(schema, fixed=False), (*schema.columns,))
        self.c, self.source = c, source
        self.schema = self.packing.schema
        self.schema.source = source
        c.service(Heaps)[self.schema] = self
        self._encodings: dict[Column, Encoding] = {}
        self._assumed: dict[Call, None] = {}
        self._tables: dict[Call, tuple[ir.Storage, Call]] = {}
        self._wholes: dict[Column, ir.Storage] = {}
        self._loaded: dict[Val, tuple[Column, ir.Value]] = {}
        self.origins: dict[Val, Source] = {}  # of the members that are captured by name
        self.is_stale = False  # some code relies on what has since proved false
        self.finishers: dict[Callable[[Heap], None], None] = {}  # run once nothing more will be gathered

    @property
    def packing(self) -> Packing:
        return cast(Packing, self.c.sources[self.source])

    def read(self, function: Callable[..., Any], *args: Any) -> Source:
        """`function(packing, *args)`, now and in each later call."""
        return self.c.sources.read(f"{{}}({'{}, ' * (len(args) + 1)})", function, self.source, *args, label="")

    def add_root(self, kind: Link, source: Source) -> tuple[Pool, Source]:
        """The pool and the handle of an object that is captured by name."""
        pool = self.schema.root(kind, source.label)
        return pool, self.read(Packing.add_root, pool, source)._replace(label=source.label)

    def enter(self, kind: Link, source: Source) -> tuple[Pool, ir.Value]:
        sources, (pool, handle) = self.c.sources, self.add_root(kind, source)
        is_first = sources[handle] == 0 and sources.pin(handle) == 0
        return pool, ZERO if is_first else sources.param(ir.I64, handle)

    def named(self, value: Val, source: Source) -> Val:
        self.origins[value] = source
        return value

    def column(self, pool: Pool, field: Hashable, suffix: str = "") -> Column:
        if field not in (pool := pool.current).columns:
            column = pool.columns[field] = Column(pool, field, pool.label + suffix)
            self.schema.columns.append(column)
            self.read(Packing.open, column)
        return pool.columns[field]

    def table(self, label: str, *call: Any, commit: Call = (write_back,)) -> ir.Storage:
        """Holds the array that `function(packing, *args)` gives once all is gathered."""
        return self._tables.setdefault(call, (ir.Storage(label), commit))[0]

    def members_in(self, storages: set[ir.Storage]) -> list[Any]:
        """The lists and arrays whose items lie in some storages."""
        held = {call[1] for call, (storage, _) in self._tables.items() if storage in storages}
        pools = {each.pool if isinstance(each, Column) else each for each in held}
        members = (member for pool in pools for member in self.packing.members(pool))
        return [each for each in members if isinstance(each, (list, *ARRAYS))]

    def look_up(self, type_: ir.Type, position: ir.Value, label: str, *call: Any) -> ir.Value:
        """An element of a table that the loop does not write."""
        return self.c.build.load(type_, self.table(label, *call), position, epoch=0)

    def number(self, label: str, *call: Any) -> ir.Value:
        """The int that `function(packing, *args)` gives at this point, when more may yet be gathered."""
        return self.c.sources.param(ir.I64, self.read(*call)._replace(label=label))

    def assume(self, *call: Any) -> bool:
        """Whether code may rely on `function(packing, *args)`. Once that has been false, no code does."""
        if call not in self.schema.refuted and call not in self._assumed:
            if call[0](self.packing, *call[1:]):
                self._assumed[call] = None
            else:
                self.schema.refuted.add(call)
        return call in self._assumed

    def join(self, one: Pool, other: Pool) -> None:
        if one.current is not other.current:
            self.schema.join(one, other)
            raise Recompile

    # Loads and stores

    def load(self, column: Column, slot: ir.Value) -> Val:
        self._loaded[value := self._load(column, slot)] = column, slot
        return value

    def _load(self, column: Column, slot: ir.Value) -> Val:
        c, op, encoding = self.c, self.c.build.op, self._encoding(column)
        kinds = encoding.kinds
        if not kinds:
            c.fail_with(IndexError, "`{}` is empty", Static(column.label))
        if len(kinds) == 1 and isinstance(kinds[0], Link) and self.assume(_is_consecutive, column):
            return kinds[0].load(self, column, slot, op("add", slot, self._first_handle(column)))
        word = tag = handle = ZERO
        if "tags" in encoding.types:
            tags = c.build.cast(self._load_plane(column, "tags", slot), ir.I32)
            tag = op("and", tags, (1 << encoding.tag_bits) - 1) if encoding.tag_bits else tag
            handle = c.build.cast(op("shr", tags, encoding.tag_bits), ir.I64)
        if "numbers" in encoding.types:
            word = self._load_plane(column, "numbers", slot)

        def option(position: int) -> Val:
            kind = kinds[position]
            if not isinstance(kind, Scalar):
                return kind.load(self, column, slot, handle)
            bits = c.build.cast(word, kind.machine)
            if encoding.is_int_in_float(kind):
                wide = c.build.cast(self._load_plane(column, "wide", slot), kind.machine)
                bits = op("select", op("lt", op("fabs", word), encoding.exact_below), bits, wide)
            return replace(kind.load(self, column, slot, bits), mirrors={word.type: word})

        return c.switch(tag, len(kinds), option)

    def store(self, column: Column, slot: ir.Value, value: Val) -> bool:
        """False if there was nothing to store, as at the end of `rows[i] += 1`, which changes the row itself."""
        c, op = self.c, self.c.build.op
        if self._loaded.get(value) == (column, slot) and self.assume(_is_unwritten, column):
            return False
        column.is_written = True
        self._learn(column)
        held = replace(column)

        def adopted(option: Val) -> Val:
            return reduce(lambda option, kind: kind.adopt(held, option), held.kinds, option)

        stored = [kind for option in map(adopted, options_of(value)) for kind in kinds_to_store(option, self, column)]
        column.kinds = tuple(dict.fromkeys((*column.kinds, *stored)))
        encoding = self._encoding(column)

        def words(option: Val) -> Val:
            kinds = kinds_to_store(option := adopted(option), self, column)
            tag: ir.Value = ir.const(ir.I32, encoding.kinds.index(kinds[0]))
            word: ir.Value = ir.const(encoding.types.get("numbers", ir.I64), 0)
            if isinstance(option, Number):
                tag = op("select", option.unsigned, encoding.kinds.index(kinds[-1]), tag)
                word = self._word(column, slot, c.fitting(option), kinds[0])
            elif handle := store_parts(option, self, column, slot):
                tag = op("or", op("shl", c.build.cast(handle, ir.I32), encoding.tag_bits), tag)
            return Tuple((Number(object, tag), Number(object, word)))

        tag, word = cast(Any, c.split(value, words)).items
        if any(isinstance(kind, Scalar) for kind in stored):
            c.build.store(self._plane(column, "numbers"), slot, word.bits)
        if "tags" in encoding.types:
            c.build.store(self._plane(column, "tags"), slot, c.build.cast(tag.bits, encoding.types["tags"]))
        return True

    def _word(self, column: Column, slot: ir.Value, number: Number, kind: Kind) -> ir.Value:
        c, encoding = self.c, self._encodings[column]
        word = machine_cast(c.build, number, encoding.types["numbers"], c.python_float)
        if encoding.is_int_in_float(kind):
            is_rounded = c.rarely(c.build.op("le", encoding.exact_below, c.build.op("fabs", word)))
            wide = partial(c.build.store, self._plane(column, "wide"), slot, c.build.cast(number.bits, ir.I64))
            c.choose(is_rounded, lambda: wide() or NONE, lambda: NONE)
        return word

    def _first_handle(self, column: Column) -> ir.Value:
        if self.assume(_starts_at_zero, column):
            return ZERO
        return self.number(f"first of {column.label}", _first_handle, column)

    def _learn(self, column: Column) -> None:
        column.kinds = tuple(dict.fromkeys((*column.kinds, *self.packing.cells[column].batches)))

    def _encoding(self, column: Column) -> Encoding:
        self._learn(column)
        if self._encodings.setdefault(column, Encoding(column.kinds)).kinds != column.kinds:
            self._encodings[column], self.is_stale = Encoding(column.kinds), True
        return self._encodings[column]

    def _plane(self, column: Column, name: PlaneName) -> ir.Storage:
        call, outermost = (working, column, self._encodings[column], name), column
        while outermost.pool.parent and not isinstance(outermost.pool.kind, Link):
            outermost = outermost.pool.parent
        whole = self._wholes.setdefault(outermost, ir.Storage(outermost.label))
        storage = whole if (column, name) == (outermost, "numbers") else ir.Storage(column.label, whole=whole)
        return self._tables.setdefault(call, (storage, (write_back,)))[0]

    def _load_plane(self, column: Column, name: PlaneName, slot: ir.Value) -> ir.Value:
        return self.c.build.load(self._encodings[column].types[name], self._plane(column, name), slot)

    # The end of a compilation

    def review(self) -> bool:
        """Whether the code that was compiled fits all the data that it reaches."""
        for column in self.schema.columns:
            self._encoding(column)
        refuted = [call for call in self._assumed if not call[0](self.packing, *call[1:])]
        self.schema.refuted.update(refuted)
        shared = [pair for pair in self._rivals() if not _are_apart(self.packing, *pair)]
        for pair in shared:
            self.schema.join(*pair)
        return not (self.is_stale or refuted or shared)

    def finish(self) -> None:
        for call in self.conditions():
            self.c.sources.require("{}", self.read(*call))
        for finish in self.finishers:
            finish(self)
        for call, (storage, commit) in self._tables.items():
            self.c.service(Storages).backings[storage] = self.backing(storage.name, call, commit)

    def conditions(self) -> list[Call]:
        return [(_has_known_kinds,), *self._assumed, *((_are_apart, *pair) for pair in self._rivals())]

    def backing(self, label: str, call: Call, commit: Call) -> Backing:
        sources = self.c.sources
        place = sources.read("{}({})", locate, self.read(*call), label=label)
        return Backing(place, temporary=True, commit=self.read(_put_off, *commit))

    def _rivals(self) -> list[tuple[Pool, Pool]]:
        """The pairs of pools that must have no member in common, since a write to one would miss the other."""
        pools = dict.fromkeys(column.pool for column in self.schema.columns if isinstance(column.pool.kind, Link))
        written = {column.pool for column in self.schema.columns if column.is_written}
        return [(a, b) for a, b in combinations(pools, 2) if a.kind == b.kind and written & {a, b}]


class Heaps(dict[Schema, Heap]):
    """Those of one compilation: the host's, and one for each graph."""

    def __init__(self, c: Compiler) -> None:
        super().__init__()
        self.c = c
        c.finishers.append(self._finish)

    def _finish(self) -> None:
        if self.c.finishers:  # they may compile more
            self.c.finishers.append(self._finish)
            return
        if False in [heap.review() for heap in self.values()]:
            raise Recompile
        for heap in self.values():
            heap.finish()


def heap_of(c: Compiler, pool: Pool) -> Heap:
    return c.service(Heaps)[pool.schema]


def on_host(c: Compiler, value: Val) -> Source | None:
    """What gives a value at each call, if it is a constant, or a text or a table that is captured by name."""
    if value.is_constant:
        return c.sources.constant(constant_of(value))
    return next((heap.origins[value] for heap in c.service(Heaps).values() if value in heap.origins), None)


def _put_off(packing: Packing, function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
    return partial(function, packing, *args)


def _is_unwritten(packing: Packing, column: Column) -> bool:
    return not column.is_written


def _has_known_kinds(packing: Packing) -> bool:
    return all(kind in column.kinds for column, cells in packing.cells.items() for kind in cells.batches)


def _are_apart(packing: Packing, one: Pool, other: Pool) -> bool:
    return packing.members(one).is_apart_from(packing.members(other))


@once
def _first_handle(packing: Packing, column: Column) -> int:
    return next((batches[0][1][0] for batches in packing.cells[column].batches.values()), 0)


def _starts_at_zero(packing: Packing, column: Column) -> bool:
    return _first_handle(packing, column) == 0


def _is_consecutive(packing: Packing, column: Column) -> bool:
    """Whether a link is known from its slot. Neighbouring iterations then reach neighbouring, distinct members."""
    batches = packing.cells[column].batches
    if column.is_written or not all(isinstance(kind, Link) for kind in batches):
        return False
    first = _first_handle(packing, column)
    pairs = (pair for found in batches.values() for pair in found)
    return all(handles == range(first + slots[0], first + slots[-1] + 1) for slots, handles in pairs)


def none_has(packing: Packing, pool: Pool, name: str) -> bool:
    """Whether no member has an attribute of its own under a name."""
    return not pool.kind.cls.__dictoffset__ or not any(name in vars(member) for member in packing.members(pool))


@value_class
class Member(Val):
    """An object that lies in a pool."""

    pool: Pool
    handle: ir.Value

    @property
    def python_type(self) -> type:
        return self.pool.kind.cls

    def attribute(self, c: Compiler, name: str) -> Val | None:
        if self.python_type.__dictoffset__ and not heap_of(c, self.pool).assume(none_has, self.pool.current, name):
            unsupported(f"read `{name}` of a {self.python_type.__name__}", "Give it a name before the loop.")
        return None

    def to_python(self, read: Reader) -> Any:
        members, handle = read.source(self.pool.schema.source).members(self.pool.current), read.scalar(self.handle)
        return members[handle] if handle < len(members) else super().to_python(read)


@singledispatch
def kinds_to_store(value: Val, heap: Heap, column: Column) -> tuple[Kind, ...]:
    """The kind that a value has in a column; for an int that may be unsigned, two."""
    raise NotImplementedError


@singledispatch
def store_parts(value: Val, heap: Heap, column: Column, slot: ir.Value) -> ir.Value | None:
    """Stores whatever of a value lies outside its slot, and gives its handle if it has one."""
    return None


@kinds_to_store.register
def _(value: Number, heap: Heap, column: Column) -> tuple[Kind, ...]:
    kind = Scalar(value.cls, value.bits.type)
    return (kind,) if value.unsigned is ir.FALSE else (kind, UNSIGNED)


@kinds_to_store.register
def _(value: Static, heap: Heap, column: Column) -> tuple[Kind, ...]:
    if value.python_type.__hash__ is None:
        unsupported(f"store this {value.python_type.__name__} in `{column.label}`")
    return (Constant(value.python_type, value.object),)


@kinds_to_store.register
def _(value: Member, heap: Heap, column: Column) -> tuple[Kind, ...]:
    if value.pool.schema is not heap.schema:
        unsupported(
            f"store this {value.python_type.__name__} in `{column.label}`, since only one of the two is in the graph",
            "Upload them together, or store a copy: graph.new() makes an object in a graph.",
        )
    heap.join(column.targets.setdefault(value.pool.kind, value.pool), value.pool)
    return (value.pool.kind,)


@store_parts.register
def _(value: Member, heap: Heap, column: Column, slot: ir.Value) -> ir.Value | None:
    return value.handle
