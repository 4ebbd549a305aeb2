"""The decorators `kernel` and `part`, which compile functions with numba and cache the result on disk."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, update_wrapper
from traceback import walk_tb
from typing import Any, TypeVar, cast

from numba import njit, typeof
from numba.core import event
from numba.extending import register_jitable, typeof_impl

from deliverycli.kernels.first_run import FIRST_RUN
from deliverycli.kernels.stopwatch import COMPILING

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels only fill arrays that their callers allocate, so they need no reference counts, which make a forest
# five times slower. The option is private to numba: under a release that rejects it, kernels go without.
_NO_REFERENCE_COUNTS = "_nrt"


def kernel(function: Function) -> Function:
    """Compile a function on first use and cache it on disk. It runs without the GIL, and cannot allocate."""
    return cast(Function, _Kernel(function))


def part(function: Function) -> Function:
    """Inline a function into the kernels that call it. They must share its file, which the cache watches."""
    return register_jitable(error_model="numpy", forceinline=True)(function)


class _CacheFilled(Exception):
    """Interrupts a compilation whose result other processes have just put in the cache."""


class _Kernel:
    """A numba dispatcher that compiles again when its cache cannot be read."""

    def __init__(self, function: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self._function, self._options = function, {_NO_REFERENCE_COUNTS: False}
        self.dispatcher = self._new_dispatcher()

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._run(arguments)
        except Exception as error:
            if not _came_through_numba(error):
                raise
            if _NO_REFERENCE_COUNTS in str(error):
                self._options = {}
                self.dispatcher = self._new_dispatcher()
            else:
                with suppress(OSError):
                    self._new_dispatcher().recompile()  # With nothing to compile, it only empties the cache.
        return self._run(arguments)

    @cached_property
    def as_callee(self) -> Any:
        """The dispatcher for calls from another kernel, whose own cache then holds this code too."""
        return njit(error_model="numpy")(self._function)

    def _run(self, arguments: tuple[Any, ...]) -> Any:
        try:
            return self.dispatcher(*arguments)
        except _CacheFilled:
            return self.dispatcher(*arguments)

    def _new_dispatcher(self) -> Any:
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", **self._options}
        try:
            return njit(cache=True, **options)(self._function)
        except RuntimeError:  # Neither the install nor the user's cache folder can be written.
            return njit(**options)(self._function)


@typeof_impl.register(_Kernel)
def _type_of_kernel(value: _Kernel, context: Any) -> Any:
    """Tell numba what a kernel is, so that one kernel can call another."""
    return typeof(value.as_callee)


def _came_through_numba(error: Exception) -> bool:
    """Whether the error arose in loading or compiling a kernel, and not in running it."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    return any(module.startswith("numba.") for module in modules)


class _CacheMissListener(event.Listener):
    """Announces the first kernel that has to be compiled, and has `FIRST_RUN` compile all the others."""

    def on_start(self, compiling: event.Event) -> None:
        dispatcher = compiling.data["dispatcher"]
        if dispatcher.py_func.__module__.startswith("deliverycli"):
            if dispatcher.stats.cache_path and FIRST_RUN.compile_all():
                raise _CacheFilled
            FIRST_RUN.announce()

    def on_end(self, compiling: event.Event) -> None:
        pass


class _LockListener(event.Listener):
    """Times numba's lock, which it holds to compile a kernel and to load one from the cache."""

    def on_start(self, locking: event.Event) -> None:
        COMPILING.start()

    def on_end(self, locking: event.Event) -> None:
        COMPILING.stop()


event.register("numba:compile", _CacheMissListener())
event.register("numba:compiler_lock", _LockListener())
