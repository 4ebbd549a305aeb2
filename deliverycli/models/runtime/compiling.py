"""How kernels are compiled and cached."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import caching, event

from deliverycli.models.runtime.first_run import FIRST_RUN
from deliverycli.models.runtime.stopwatch import COMPILING

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels only fill arrays that their callers allocate, so they can do without reference counts.
# `_nrt` and the cache's insides are private to numba, so pyproject.toml admits no untried release.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Cache(caching.FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Unlike numba's own, it does not set up the compiler first, which imports SciPy and much else."""
        cache: Any = self
        with cache._guard_against_spurious_io_errors():
            if compiled := cache._load_overload(sig, target_context):
                return compiled
        return self.load_overload(sig, target_context) if FIRST_RUN.compile_all() else None


def kernel(function: Function) -> Function:
    """Compile on first use and keep the result on disk. The kernel runs without the GIL."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # Neither the install nor the user's cache folder can be written.
        dispatcher._cache = _Cache(function)  # type: ignore[no-untyped-call]
    return cast(Function, dispatcher)


def part(function: Function) -> Function:
    """A piece of a kernel. It must share the kernel's file, which is all that numba's cache watches."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return cast(Function, njit(**options)(function))


class _Announcer(event.Listener):
    def on_start(self, compiling: event.Event) -> None:
        if compiling.data["dispatcher"].py_func.__module__.startswith("deliverycli"):
            FIRST_RUN.announce()

    def on_end(self, compiling: event.Event) -> None:
        pass


class _Timekeeper(event.Listener):
    """numba takes its lock to compile a kernel, and to load one from the cache."""

    def on_start(self, locking: event.Event) -> None:
        COMPILING.start()

    def on_end(self, locking: event.Event) -> None:
        COMPILING.stop()


event.register("numba:compile", _Announcer())
event.register("numba:compiler_lock", _Timekeeper())
