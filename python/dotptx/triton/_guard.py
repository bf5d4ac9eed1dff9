"""Writes the function that stands before Triton's launcher, and looks for overlaps among the arguments.

It runs at every launch, where loops, calls and packed arguments would take three times as long. So it is written out for each
kernel, as Triton's own binder is.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from threading import get_ident
from typing import Any

from triton import knobs
from triton.compiler.compiler import LazyDict

from ._allocations import Pair, Path, allocation_of, is_plain, pointer_paths

UNHEARD = LazyDict({})  # Describes a launch that no hook listens for.

_GUARD = """
def guard(x, y, z, stream, function, packed, about, on_entry, on_exit, {args}):
    if about is UNHEARD:
        about = on_entry = on_exit = None
    {allocations}
    overlaps = 0
    {comparisons}
    launch = launcher
    if overlaps:
        variant, launch = routes.get(overlaps) or find_route(overlaps, ({args},))
        detours[get_ident()], function, packed = variant, variant.function, variant.packed_metadata
        about = about and variant.launch_metadata((x, y, z), stream, {args})
    elif detours:
        detours.pop(get_ident(), None)
    launch(x, y, z, stream, function, packed, about, on_entry, on_exit, {args})
"""
_ALLOCATION = """
    value = {argument}
    if type(value) in plain_tensors:
        storage = value.untyped_storage()
        start{number} = storage.data_ptr()
        end{number} = start{number} + storage.nbytes()
    else:
        start{number}, end{number} = allocation_of(value)
"""
_COMPARISON = """
    if start{first} < end{second} and start{second} < end{first}:
        overlaps += {bit}
"""
_PLAINNESS = """
    if not is_plain({descriptor}):
        overlaps += {bit}
"""


def _argument(kinds: Any, path: Path) -> str:
    """The expression for a tensor, or for the one behind a descriptor."""
    for index in path:
        kinds = kinds[index]
    subscripts = "".join(f"[{index}]" for index in path[1:])
    return f"arg{path[0]}{subscripts}{'.base' if kinds.startswith('tensordesc') else ''}"


def _check(kinds: Any, paths: list[Path], pair: Pair, bit: int) -> str:
    first, second = pair
    if first == second:
        return _PLAINNESS.format(descriptor=_argument(kinds, paths[first]).removesuffix(".base"), bit=bit)
    return _COMPARISON.format(first=first, second=second, bit=bit)


def write_guard(kinds: Sequence[Any], pairs: Iterable[Pair], **names: Any) -> Callable[..., None]:
    """`overlaps` has a bit for each pair that overlaps. The caller gives the names with which the guard goes on from there."""
    paths, pairs = list(pointer_paths(kinds)), list(pairs)
    numbers = sorted({number for pair in pairs for number in pair if pair[0] != pair[1]})
    source = _GUARD.format(
        args=", ".join(f"arg{position}" for position in range(len(kinds))),
        allocations="".join(_ALLOCATION.format(number=number, argument=_argument(kinds, paths[number])) for number in numbers),
        comparisons="".join(_check(kinds, paths, pair, 1 << index) for index, pair in enumerate(pairs)),
    )
    torch = sys.modules.get("torch")
    names |= {"allocation_of": allocation_of, "get_ident": get_ident, "is_plain": is_plain}
    names |= {"UNHEARD": UNHEARD, "plain_tensors": (torch.Tensor, torch.nn.Parameter) if torch else ()}
    exec(source, names)
    guard: Callable[..., None] = names["guard"]
    return guard


def describing_only_for_hooks(describe: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `launch_metadata`. Triton describes each launch even if no hook is set; not to do so pays for our own work."""

    def launch_metadata(*args: Any) -> Any:
        runtime = knobs.runtime
        try:
            is_heard = runtime.launch_enter_hook.calls or runtime.launch_exit_hook.calls
        except AttributeError:  # A chain of hooks may be replaced by a function, or by None.
            is_heard = True
        return describe(*args) if is_heard else UNHEARD

    return launch_metadata
