"""Specialises JIT functions on their tensors being distinct, as Triton does on their alignment.

The JIT compiles each kernel with the promise that all are. Most kernels come out not relying on it, and that is all. One that
does becomes a `CheckedKernel`. It compares the allocations at each launch, and leaves a launch that breaks the promise to a
variant of itself, compiled with less of it. `triton.compile` by itself promises nothing.

The promise that descriptors are plain, as _descriptors.py has it, is kept in the same way. One that is not counts as overlapping
itself.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from threading import get_ident
from typing import Any

from triton.compiler.compiler import CompiledKernel, compile
from triton.runtime._async_compile import FutureKernel

from ._allocations import Pair, is_plain, overlap, pointer_paths
from ._backend import PLAIN, PROMISE
from ._guard import write_guard

Promise = tuple[bool, ...]  # For each pointer or descriptor among the arguments.
Route = tuple[Any, Callable[..., None]]  # A variant, and its launcher.


class CheckedKernel(CompiledKernel):
    def start_checking(self, promise: Promise, compile_with: Callable[[Promise, bool], Any]) -> None:
        self._promise, self._compile_with = promise, compile_with
        self._kinds = list(self.src.signature.values())
        self._watched = _pairs_of(self)  # And those of its variants, so that one look at the arguments decides among them all.
        self.detours: dict[int, Any] = {}  # For each thread whose last launch went to a variant, that variant.

    def variant_for(self, args: Sequence[Any]) -> Any:
        """With less promised, the compiler may come to rely on other pairs. But each step promises less, so this ends."""
        kernel, promise, paths = self, self._promise, list(pointer_paths(self._kinds))
        plain = getattr(self.metadata, PLAIN)

        def is_broken(first: int, second: int) -> bool:
            if first == second:
                return not is_plain(functools.reduce(operator.getitem, paths[first], args))
            return overlap(args, paths[first], paths[second])

        while broken := [pair for pair in _pairs_of(kernel) if is_broken(*pair)]:
            overlapping = {pointer for pair in broken for pointer in pair if pair[0] != pair[1]}
            promise = tuple(is_kept and pointer not in overlapping for pointer, is_kept in enumerate(promise))
            plain = plain and all(first != second for first, second in broken)
            kernel = self._compile_with(promise, plain)
            self._watched |= _pairs_of(kernel)
        return kernel

    @functools.cached_property
    def run(self) -> Callable[..., None]:
        """Takes what Triton's launcher takes."""
        watched = self._watched
        routes: dict[int, Route] = {}  # By the watched pairs that overlap.

        def find_route(overlaps: int, args: Sequence[Any]) -> Route:
            variant = self.variant_for(args)
            route = variant, _unchecked_launcher(variant)
            if self._watched == watched:
                routes[overlaps] = route
            else:
                self.__dict__.pop("run", None)  # The next launch writes a guard that watches the new pairs too.
            return route

        launcher = _unchecked_launcher(self)
        return write_guard(self._kinds, watched, launcher=launcher, routes=routes, find_route=find_route, detours=self.detours)


def _unchecked_launcher(kernel: Any) -> Any:
    """Loads the kernel. The method is quicker to call than its object."""
    return CompiledKernel.run.fget(kernel).__call__


def _pairs_of(kernel: Any) -> frozenset[Pair]:
    """Triton's own compiler, to which a kernel may fall back, relies on none."""
    plain = ((number, number) for number in getattr(kernel.metadata, "dotptx_taken_for_plain", ()))
    return frozenset((*map(tuple, getattr(kernel.metadata, "dotptx_apart", ())), *plain))


def variant_for(kernel: Any, args: Sequence[Any]) -> Any:
    return kernel.variant_for(args) if isinstance(kernel, CheckedKernel) else kernel


class _FutureVariant(FutureKernel):
    """Of a kernel that is being compiled in another thread."""

    def __init__(self, pending: Any, args: Sequence[Any]) -> None:
        self._pending, self._args = pending, args

    def result(self, *options: Any, **keywords: Any) -> Any:
        return variant_for(self._pending.result(*options, **keywords), self._args)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pending if name in vars(self._pending) else self.result(), name)


def _compile_distinct(compile: Callable[..., Any], source: Any, *, options: dict[str, Any], **keywords: Any) -> Any:
    @functools.cache
    def compile_with(promise: Promise, plain: bool) -> Any:
        kernel = compile(source, options=options | {PROMISE: promise, PLAIN: plain}, **keywords)
        if _pairs_of(kernel):
            kernel.__class__ = CheckedKernel
            kernel.start_checking(promise, compile_with)
        return kernel

    return compile_with(tuple(True for _ in pointer_paths(source.signature.values())), True)


def compiling_distinct() -> property:
    """For `JITFunction.compile`, which Triton sets on each function. A property of the class comes before that."""
    return property(
        lambda function: functools.partial(_compile_distinct, vars(function).get("compile", compile)),
        lambda function, given: vars(function).update(compile=given),
    )


def _bind(function: Any, /, *args: Any, **keywords: Any) -> list[Any]:
    """One value for each parameter of a JIT function, as its launcher gets them."""
    bound = function.signature.bind(*args, **{name: keywords[name] for name in function.arg_names if name in keywords})
    bound.apply_defaults()
    return list(bound.arguments.values())


def returning_variants(run: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `JITFunction.run`, which returns what it has in its cache: the kernel for distinct tensors."""

    @functools.wraps(run)
    def with_variant(*args: Any, **keywords: Any) -> Any:
        kernel = run(*args, **keywords)
        if type(kernel) is CompiledKernel:
            return kernel
        if type(kernel) is CheckedKernel and not keywords["warmup"]:
            return kernel.detours.get(get_ident(), kernel) if kernel.detours else kernel
        if isinstance(kernel, FutureKernel):
            return _FutureVariant(kernel, _bind(*args, **keywords))
        return variant_for(kernel, _bind(*args, **keywords))

    return with_variant
