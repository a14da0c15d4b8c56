"""From a kernel's source to the address of its machine code, by way of a cache on disk."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from . import words
from .machine import CPU_NAME, FEATURES

_FILES = ("machine", "words", "lanes", "elementary", "kernels", "tiles", "team", "cache")
_lock = threading.Lock()
_addresses: dict[str, int] = {}
_seconds_compiling = 0.0


def fixed(expression: str) -> str:
    """The source that names a kernel which is not generated, such as `kernels.distinct`."""
    return f"kernel = {expression}\n"


def folder() -> Path:
    return Path(os.environ.get("TINYGRAD_NN_CACHE") or platformdirs.user_cache_dir("tinygrad_nn"))


@functools.cache
def _toolchain() -> tuple[Any, Any, bytes]:
    """A target, an engine to load code into, and a digest of all that shapes the code."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()

    def machine() -> Any:
        target = llvm.Target.from_triple(llvm.get_process_triple())
        return target.create_target_machine(CPU_NAME, FEATURES, codemodel="jitdefault", jit=True)

    parts = [Path(__file__).with_name(f"{name}.py").read_bytes() for name in _FILES]
    triple = llvm.get_process_triple()
    parts.append(f"{llvmlite.__version__} {triple} {CPU_NAME} {FEATURES}".encode())
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
    return machine(), engine, hashlib.sha256(b"".join(parts)).digest()


def _name(source: str) -> str:
    return "kernel_" + hashlib.sha256(_toolchain()[2] + source.encode()).hexdigest()[:32]


def addresses_of(sources: Iterable[str]) -> dict[str, int]:
    """The address of `kernel(table)` for each source, which defines or names it."""
    with _lock:
        for source in sources:
            if source not in _addresses:
                name, engine = _name(source), _toolchain()[1]
                code = _read(name) or _compile(source, name)
                engine.add_object_file(llvm.ObjectFileRef.from_data(code))
                engine.finalize_object()
                _addresses[source] = engine.get_function_address(name)
        return _addresses


def _compile(source: str, name: str) -> bytes:
    started, machine = time.perf_counter(), _toolchain()[0]
    modules = {file: importlib.import_module(f"{__package__}.{file}") for file in _FILES}
    scope = {**vars(words), **vars(modules["lanes"]), **vars(modules["elementary"]), **modules}
    exec(source, scope)
    module = llvm.parse_assembly(words.build(scope["kernel"], name))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    code: bytes = machine.emit_object(module)
    _write(name, code)
    _count_wait(time.perf_counter() - started)
    return code


def _count_wait(seconds: float) -> None:
    global _seconds_compiling
    if _seconds_compiling <= 2 < _seconds_compiling + seconds:
        print("tinygrad_nn: compiling kernels; later runs will find them cached", file=sys.stderr)
    _seconds_compiling += seconds


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _read(name: str) -> bytes | None:
    """An entry's code, unless it is missing or damaged."""
    with contextlib.suppress(OSError):
        entry = (folder() / name).read_bytes()
        if entry[:32] == _checksum(name, entry[32:]):
            return entry[32:]
    return None


def _write(name: str, code: bytes) -> None:
    """Another process sees the whole entry or none. A folder that refuses it costs only time."""
    with contextlib.suppress(OSError):
        folder().mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder()) as scratch:
            Path(scratch, name).write_bytes(_checksum(name, code) + code)
            os.replace(Path(scratch, name), folder() / name)


if hasattr(os, "register_at_fork"):  # A child must not inherit a kernel that is half built.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
