"""The intermediate representation that the front end makes and back ends compile."""

from .builder import Builder, Operand
from .fingerprints import fingerprint
from .folding import FALSE, TRUE, const
from .nodes import (
    ENDINGS,
    NESTING,
    Access,
    Atomic,
    Barrier,
    Block,
    Body,
    Const,
    Fail,
    If,
    Jump,
    Kernel,
    Load,
    Loop,
    Op,
    Param,
    Repeat,
    Statement,
    Storage,
    Store,
    Value,
    escapes,
    next_serial,
    only_fails,
    walk,
    written_in,
)
from .operations import OPERATIONS, Operation, evaluate, unsigned
from .printer import show
from .rewriter import Rewriter
from .selects import Flattener
from .types import BOOL, F32, F64, I8, I16, I32, I64, TYPES, U8, U16, U32, U64, Type, type_of
from .verifier import MalformedKernel, verify

__all__ = [
    "BOOL", "ENDINGS", "F32", "F64", "FALSE", "I8", "I16", "I32", "I64", "NESTING", "OPERATIONS", "TRUE", "TYPES",
    "U8", "U16", "U32", "U64", "Access", "Atomic", "Barrier", "Block", "Body", "Builder", "Const", "Fail", "Flattener",
    "If", "Jump", "Kernel", "Load", "Loop", "MalformedKernel", "Op", "Operand", "Operation", "Param", "Repeat",
    "Rewriter", "Statement", "Storage", "Store", "Type", "Value", "const", "escapes", "evaluate", "fingerprint",
    "next_serial", "only_fails", "show", "type_of", "unsigned", "verify", "walk", "written_in",
]  # fmt: skip
