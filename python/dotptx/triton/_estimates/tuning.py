"""What happens before an autotuner times its configurations: the best few are picked out, and compiled on all cores."""

from __future__ import annotations

import contextlib
import functools
import math
import traceback
import warnings
from collections.abc import Callable
from typing import Any

from triton import knobs
from triton.runtime._async_compile import active_mode
from triton.runtime.autotuner import Autotuner
from triton.runtime.driver import driver

from ..._stand_ins import StandIns
from ..._targets import Arch, Card, card, cards
from .._ahead import offer
from .._settings import Settings
from .binding import Call, bind, configured, jit_calls
from .drafts import backend_for
from .ranking import UNFIT, Candidate, all_cores, rank_leaders, usable_cores

Configs = list[Any]


def nearest_card(capability: int, properties: dict[str, int]) -> Card:
    """Of those with that chip, by its SMs and the rate of its DRAM."""
    gb_per_s = properties["mem_clock_rate"] * properties["mem_bus_width"] / 4e6

    def distance(card: Card) -> float:
        ratios = (properties["multiprocessor_count"] / card.multiprocessors, gb_per_s / card.dram_gb_per_s)
        return sum(abs(math.log(ratio)) for ratio in ratios if ratio)

    alike = [each for each in cards() if each.target.compute_capability == capability]
    return min(alike, key=distance) if alike else card(capability)


def _ranked(call: Call, configs: Configs, count: int, gpu: Arch | None, settings: Settings) -> list[Candidate]:
    active = driver.active
    capability, properties = active.get_current_target().arch, active.utils.get_device_properties(active.get_current_device())
    name = card(gpu or settings.card or nearest_card(capability, properties)).name
    backend, stand_ins = backend_for(settings, capability), StandIns()
    candidates = []
    for config in configs:
        for inner in jit_calls(configured(call, config)):
            candidates.append(Candidate(inner, backend, name, stand_ins))
            candidates[-1].config = config
    return rank_leaders(candidates, count)


def shortlist(call: Call, configs: Configs, count: int, gpu: Arch | None, settings: Settings) -> Configs:
    """The best by estimate, and any that have no estimate though they fit: only timing them can tell."""
    if len(configs) <= count or call.keywords.get("warmup") or call.keywords.get("grid") is None:
        return configs
    try:
        order = _ranked(call, configs, count, gpu, settings)
    except Exception as error:  # Such as a hook that needs real arrays. What is truly wrong fails again when it is timed.
        warnings.warn(f"all {len(configs)} configurations are timed, because none has an estimate: {error}", stacklevel=1)
        return configs
    leaders = [each for each in order[:count] if not each.error]
    unknown = [each for each in order if each.error and not isinstance(each.error, UNFIT)]
    if unknown:
        name, why = call.kernel.base_fn.__name__, unknown[0].error
        warnings.warn(f"{len(unknown)} configurations of {name} are timed because they have no estimate: {why}", stacklevel=1)
    offer({key: made for each in leaders + unknown for key, made in each.work.items()})
    return list({id(each.config): each.config for each in leaders + unknown}.values()) or configs


def _compile_ahead(call: Call, configs: Configs) -> None:
    """Fills Triton's cache on disk. Whatever fails here fails again when the autotuner comes to it, and is reported then."""
    is_managed = knobs.compilation.always_compile or knobs.runtime.jit_cache_hook or active_mode.get()
    if is_managed or min(len(configs), usable_cores()) < 2:
        return
    active = driver.active
    device = active.get_current_device()

    def compile(function: Any, source: Any, target: Any, options: Any) -> None:
        if active.get_current_device() != device:  # Each thread has its own.
            active.set_current_device(device)
        function.compile(source, target=target, options=vars(options))

    with all_cores() as pool:
        pending = []
        for config in configs:
            with contextlib.suppress(Exception):
                for inner in jit_calls(configured(call, config)):
                    *_, target, backend, _ = inner.kernel.device_caches[device]
                    bound = bind(inner, backend)
                    pending.append(pool.submit(compile, inner.kernel, bound.source, target, bound.options))
        for future in pending:
            future.exception()


def _call_of(tuner: Any, keywords: dict[str, Any]) -> Call:
    return Call(tuner, tuple(tuner.nargs.values()), keywords)


def preparing_candidates(prune: Callable[..., Configs], settings: Settings) -> Callable[..., Configs]:
    """Wraps `Autotuner.prune_configs`. On the emulator all are estimated anyway, in place of being timed."""

    @functools.wraps(prune)
    def prune_and_compile(tuner: Any, keywords: dict[str, Any]) -> Configs:
        configs, call = list(prune(tuner, keywords)), _call_of(tuner, keywords)
        if settings.tune_best and not settings.emulated:
            configs = shortlist(call, configs, settings.tune_best, None, settings)
        _compile_ahead(call, configs)
        return configs

    return prune_and_compile


def _calling_tuner() -> Any:
    """Triton gives a pruning function everything but the kernel, and a decorator's arguments come before the kernel exists."""
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None) if frame.f_code.co_name == "prune_configs")
    return next((owner for owner in owners if isinstance(owner, Autotuner)), None)


def early_prune(count: int, gpu: Arch | None, current_settings: Callable[[], Settings | None]) -> Callable[..., Configs]:
    named = card(gpu) if gpu else None

    def prune(configs: Configs, named_args: dict[str, Any], /, **keywords: Any) -> Configs:
        if (tuner := _calling_tuner()) is None:  # torch.compile calls it too, and tunes in its own way.
            return configs
        settings = current_settings() or Settings(None, "gpu", "triton")
        return shortlist(_call_of(tuner, keywords), list(configs), count, named, settings)

    vars(prune)["is_by_estimate"] = True
    return prune
