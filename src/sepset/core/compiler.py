"""The one way in which numba is used.

A kernel is a plain function of flat arrays and numbers that allocates nothing. It is compiled when
first called, so importing sepset does not import numba.
"""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from zlib import crc32

from sepset.core import progress

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS = {
    "error_model": "numpy",
    # These two let sums vectorise. The other fast-math flags would break -inf and NaN.
    "fastmath": {"reassoc", "contract"},
    # No allocation means no reference counts, which threads would otherwise fight over.
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

_unregistered_helpers: list[tuple[Callable[..., Any], bool]] = []
_pending_extensions: list[Callable[[], None]] = []
_lock = threading.Lock()
_compiling: list[Any] = []
_interpreting: ContextVar[bool] = ContextVar("interpreting", default=False)


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that kernels call, to be inlined there."""
    _unregistered_helpers.append((function, True))
    return function


def routine(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that kernels call, and that is too long to be worth inlining."""
    _unregistered_helpers.append((function, False))
    return function


def extension(teach: Callable[[], None]) -> None:
    """Call a function that teaches numba something, once numba is needed."""
    _pending_extensions.append(teach)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function to be compiled, and to run without the interpreter lock."""
    compiled: Callable[P, R] | None = None

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal compiled
        if _interpreting.get():
            return function(*args, **kwargs)
        if compiled is None:
            with _lock:
                compiled = compiled or _dispatcher(function)
        return compiled(*args, **kwargs)

    return call


@contextmanager
def interpreted(enabled: bool = True) -> Iterator[None]:
    """Run kernels as plain Python. One small job ends sooner so than numba can load."""
    token = _interpreting.set(enabled)
    try:
        yield
    finally:
        _interpreting.reset(token)


def seconds_compiling() -> float:
    """What this process has spent so far on compiling kernels and loading them."""
    return float(_compiling[0].duration) if _compiling and _compiling[0].done else 0.0


def _fingerprint(function: Callable[..., Any]) -> str:
    """Of every module that a kernel's own imports. numba's cache notices only edits to that one."""
    modules = [function.__module__]
    for module in modules:
        for package, name in re.findall(r"^from (sepset\S*) import (\w*)", _source(module), re.M):
            imported = f"{package}.{name}" if f"{package}.{name}" in sys.modules else package
            modules += [] if imported in modules else [imported]
    return f"{crc32(''.join(map(_source, modules)).encode()):x}"


@cache
def _source(module: str) -> str:
    return Path(str(sys.modules[module].__file__)).read_text("utf-8")


def _dispatcher(function: Callable[P, R]) -> Callable[P, R]:
    import numba
    from numba.core import event
    from numba.extending import register_jitable

    if not _compiling:
        _compiling.append(event.TimingListener())
        event.register("numba:compiler_lock", _compiling[0])
    while _pending_extensions:
        _pending_extensions.pop()()
    while _unregistered_helpers:
        callee, inline = _unregistered_helpers.pop()
        register_jitable(forceinline=inline, **_OPTIONS)(callee)
    function.__qualname__ += f"_{_fingerprint(function)}"
    try:
        dispatcher = numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder is writable, so every process compiles for itself.
        dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    else:
        if any(dispatcher._cache._cache_file._load_index()):
            return dispatcher  # type: ignore[no-any-return]
    progress.report("Compiling for this machine, which happens only once", urgent=True)
    return dispatcher  # type: ignore[no-any-return]
