"""From LLVM's text to machine code in this process."""

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import llvmlite
import llvmlite.binding as llvm

from parallelgpu.backend import cached_code

from .target import Target

Library: TypeAlias = Any  # a ResourceTracker, which maps names to addresses; the code is freed with it
_LIBRARIES_OF_A_LINKER = 64
_RUNS_OF_A_BUILDER = 36 if llvm.llvm_version_info[0] == 22 else 1  # see `_builder`, which rests on LLVM's source
_library_numbers = count()

# llvmlite takes this for each call. A forked child would wait for ever on one that another thread was making.
_lock = llvm.ffi.lib._lock
os.register_at_fork(before=_lock.__enter__, after_in_parent=_lock.__exit__, after_in_child=_lock.__exit__)


class Module(NamedTuple):
    text: str
    needs_vectorising: bool = False  # which takes LLVM's whole pipeline
    has_lanes: bool = False


class _Builder(threading.local):
    current: Any
    runs = 0


class Compiler:
    def __init__(self, target: Target) -> None:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        # Without fast-gather, LLVM spells out AVX2's gathers, which runs no faster and compiles far slower.
        features = target.features + ",+fast-gather" * (target.vector_bits > 128)
        self._machine = llvm.Target.from_triple(target.triple).create_target_machine(
            cpu=target.cpu, features=features, reloc="pic", codemodel="small", jit=True
        )
        self._is_x86 = target.is_x86
        # This file holds the rest of what decides the machine code.
        self.identity = (
            llvmlite.__version__,
            str(llvm.llvm_version_info),
            repr(target),
            Path(__file__).read_text("utf-8"),
        )
        self._header = f'target datalayout = "{self._machine.target_data}"\ntarget triple = "{target.triple}"\n'
        # The text is already good code. InstCombine would harm it: it narrows masks to <N x i1> across blocks.
        self._passes = llvm.create_new_module_pass_manager()
        if os.environ.get("PARALLELGPU_VERIFY"):
            self._passes.add_verifier()
        self._passes.add_sroa_pass()
        self._passes.add_aggressive_dce_pass()
        self._passes.add_sinking_pass()
        self._builders = _Builder()

    def machine_code(self, module: Module) -> bytes:
        key = [*self.identity, *map(str, module)]
        return cached_code(key, lambda: bytes(self._generate(module, self._machine.emit_object)))

    def assembly(self, module: Module) -> str:
        return str(self._generate(module, self._machine.emit_assembly))

    def _generate(self, source: Module, emit: Callable[[Any], Any]) -> Any:
        """Skips passes that take a fifth of the time, where they gain nothing.

        An x86 core reorders instructions itself, and a tile's few addresses and scalars cost little beside its vectors.
        """
        needless = ["post-ra", *["lsr", "constant-hoisting"] * source.has_lanes] if self._is_x86 else []
        module = self._optimise(source)
        with _lock:  # the options are the whole process's, but nobody else enters LLVM until they are put back
            try:
                for name in needless:
                    llvm.set_option("", f"-disable-{name}=true")
                return emit(module)
            finally:
                for name in needless:
                    llvm.set_option("", f"-disable-{name}=false")

    def _optimise(self, source: Module) -> Any:
        module = llvm.parse_assembly(self._header + source.text, llvm.create_context())
        with _lock:
            llvm.set_time_passes(False)  # which Numba may have turned on, for the whole process
            self._passes.run(module, self._builder())
            if source.needs_vectorising:
                pipeline = (builder := self._builder()).getModulePassManager()
                pipeline.run(module, builder)
                llvm.NewPassManager._dispose(pipeline)  # llvmlite's own `close` does not reach this, and leaks 60 kB
                pipeline.detach()
        return module

    def _builder(self) -> Any:
        """llvmlite leaks 1.5 kB with each, so one serves many runs, though not all, as each run adds a callback to it.

        That points into the run's stack, and so a builder keeps to one thread. Later runs follow the pointer only
        for a function marked `optnone`, or if the run that left it timed or printed its passes.
        """
        mine = self._builders
        if mine.runs % _RUNS_OF_A_BUILDER == 0:
            tuning = llvm.create_pipeline_tuning_options()
            tuning.loop_interleaving = tuning.loop_unrolling = False  # they suit only long loops, and compile slowly
            mine.current = llvm.create_pass_builder(self._machine, tuning)
        mine.runs += 1
        return mine.current


@cache
def compiler(target: Target) -> Compiler:
    return Compiler(target)


@lru_cache(maxsize=1)
def _linker(generation: int) -> Any:
    """A linker keeps 9 kB for each library that it has ever made, and is freed with the last of them."""
    return llvm.create_lljit_compiler()


def link(machine_code: bytes, imports: Mapping[str, int], exports: Sequence[str]) -> Library:
    builder = llvm.JITLibraryBuilder().add_object_img(machine_code).add_current_process()
    for name, address in imports.items():
        builder.import_symbol(name, address)
    for name in exports:
        builder.export_symbol(name)
    number = next(_library_numbers)
    return builder.link(_linker(number // _LIBRARIES_OF_A_LINKER), f"library{number}")
