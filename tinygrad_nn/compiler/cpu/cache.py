"""From a kernel's source to the address of its machine code, by way of a cache on disk.

With every kernel in the cache, Numba is not even imported: llvmlite loads the code.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from .machine import CPU_NAME, FEATURES, THREADS

_lock = threading.Lock()
_addresses: dict[str, int] = {}
_WORTH_A_PROCESS = 12  # Kernels. A process takes about as long to start as ten take to compile.
_HELPER = f"""
import json, sys
sys.path, sources = json.load(sys.stdin)
from {__name__} import _code
for source in sources:
    _code(source)
"""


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
    triple = llvm.get_process_triple()
    parts.append(f"{llvmlite.__version__} {triple} {CPU_NAME} {FEATURES}".encode())
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine())
    return machine(), engine, hashlib.sha256(b"".join(parts)).digest()


def _name(source: str) -> str:
    return "kernel_" + hashlib.sha256(_toolchain()[2] + source.encode()).hexdigest()[:32]


def _code(source: str) -> bytes:
    name = _name(source)
    code = _read(name)
    if code is None:
        code = _toolchain()[0].emit_object(_compile(source, name))
        _write(name, code)
    return code


def addresses_of(sources: Iterable[str]) -> dict[str, int]:
    """The address of `kernel(table)` for each source, which defines or imports it."""
    with _lock:
        new = [source for source in dict.fromkeys(sources) if source not in _addresses]
        missing = [source for source in new if not os.path.exists(folder() / _name(source))]
        with _helpers(missing):
            for source in new:
                engine = _toolchain()[1]
                engine.add_object_file(llvm.ObjectFileRef.from_data(_code(source)))
                engine.finalize_object()
                _addresses[source] = engine.get_function_address(_name(source))
        return _addresses


@contextlib.contextmanager
def _helpers(sources: list[str]) -> Iterator[None]:
    """Other processes fill the cache from the far end of the list, as Numba uses only one core.

    Nothing waits for them: what they have not finished when it is needed is compiled here.
    """
    count = min(THREADS - 1, len(sources) // _WORTH_A_PROCESS)
    with contextlib.ExitStack() as stack:
        for i in range(count if sys.executable and not hasattr(sys, "frozen") else 0):
            with contextlib.suppress(OSError), tempfile.TemporaryFile("w+") as job:
                json.dump([list(map(str, sys.path)), sources[::-1][i::count]], job)
                job.seek(0)
                quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                command = [sys.executable, "-P", "-c", _HELPER]
                process = stack.enter_context(subprocess.Popen(command, stdin=job, **quiet))
                stack.callback(process.kill)
        yield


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
