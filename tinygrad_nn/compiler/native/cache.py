"""From a kernel's source to the address of its machine code, by way of a cache on disk.

With every kernel in the cache, Numba is not even imported: llvmlite loads the code.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import os
import tempfile
import threading
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from .machine import CPU_NAME, FEATURES

_lock = threading.Lock()
_addresses: dict[str, int] = {}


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

    names = ("machine", "lanes", "elementary", "tiles", "kernels", "cache")
    parts = [Path(__file__).with_name(f"{name}.py").read_bytes() for name in names]
    parts.append(
        f"{llvmlite.__version__} {llvm.get_process_triple()} {CPU_NAME} {FEATURES}".encode()
    )
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
    return machine(), engine, hashlib.sha256(b"".join(parts)).digest()


def address_of(source: str) -> int:
    """The address of `kernel(table)`, which `source` defines or imports."""
    with _lock:
        if source not in _addresses:
            machine, engine, digest = _toolchain()
            name = "kernel_" + hashlib.sha256(digest + source.encode()).hexdigest()[:32]
            code = _read(name)
            if code is None:
                code = machine.emit_object(_compile(source, name))
                _write(name, code)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[source] = engine.get_function_address(name)
        return _addresses[source]


def _compile(source: str, name: str) -> Any:
    numba, lanes = map(importlib.import_module, ("numba", f"{__package__}.lanes"))
    scope = {**vars(lanes), **vars(importlib.import_module(f"{__package__}.elementary"))}
    exec(source, scope)
    options = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    function = numba.njit("void(int64)", _nrt=False, **options)(scope["kernel"])
    signature = function.signatures[0]
    module = llvm.parse_assembly(function.inspect_llvm(signature))
    module.get_function(function.overloads[signature].fndesc.llvm_func_name).name = name
    return module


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
