"""Draws a kernel from a seed: first its kind, then its statements, and last the options to compile it with."""

import random
from typing import NamedTuple

import numpy as np

from .arguments import distinct_among
from .boxes import Boxes
from .evaluate import Undefined, evaluate
from .in_place import InPlace
from .ir import Kernel
from .scheduled import Scheduled

SWITCHES = "overlap-mma overlap-tiles tile-epilogue warp-specialize overlap-softmax double-accumulator multicast two-cta".split()
SWITCHES += ["promote-tma", "prefetch-fragments", "take-turns"]
MIXED_SCHEDULE = 2
PROMISED_SHARE = 0.5
STEALING_SHARE = 0.2


class Kind(NamedTuple):
    weight: float
    tuned_share: float = 0


# Each is a method of the generator.
KINDS = {
    "anything": Kind(20, 0.25),
    "anything_in_place": Kind(14, 0.35),
    "exchanged_tiles": Kind(4),
    "transposed_tiles": Kind(4),
    "shifted_windows": Kind(4),
    "product_in_place": Kind(4, 0.4),
    "recurrence": Kind(5),
    "recurrence_of_dots": Kind(7, 0.6),
    "persistent_recurrence": Kind(6, 0.8),
    "overlapping_descriptor_stores": Kind(3),
    "descriptors_beside_pointers": Kind(4),
    "loads_in_a_combiner": Kind(3),
    "wrapping_indices": Kind(3, 0.15),
    "negative_divisors": Kind(2, 0.15),
    "negative_dividends": Kind(3, 0.15),
    "packed_weights": Kind(2),
    "far_offsets": Kind(2, 0.15),
    "far_counters": Kind(2, 0.5),
    "boxes": Kind(5, 0.5),
    "chain": Kind(2.5, 0.5),
    "long_chain": Kind(0.3),
    "scheduled": Kind(6, 1),
}


class Generator(InPlace, Scheduled, Boxes):
    def settings(self) -> dict[str, object]:
        settings = {"warps": self.warps, "stages": self.pick.randint(1 + self.is_tuned, 4), "grid": self.programs,
                    "schedule": MIXED_SCHEDULE * self.chance(0.2), "order": self.pick.choice([0, 1, 2])}  # fmt: skip
        if self.chance(0.5 if self.is_tuned else 0.1):
            settings["ctas"] = self.pick.choice([2, 2, 2, 4])
        choices = {
            name: self.pick.choice(["enable"] * 4 + ["disable", ""]) for name in SWITCHES if self.is_tuned or self.chance(0.5)
        }
        for setting in ("enable", "disable") if self.chance(0.8) else ():
            if names := [name for name, choice in choices.items() if choice == setting]:
                settings[setting] = ",".join(names)
        return settings

    def forms(self, settings: dict[str, str]) -> set[str]:
        """What a kernel that works in place asks for. The compiler may decline."""
        loops = [op for _, op in self.body.walk() if op.name == "scf.for"]
        outer = [op for op in loops if any(inner.name == "scf.for" for inner in op.regions[0].ops)]
        multiplies = any(inner.name == "tt.dot" for op in loops for _, inner in op.regions[0].walk())
        forms = {
            "flattened": any("tt.flatten" in op.attributes for op in outer),
            "specialised": multiplies and "warp-specialize" in settings.get("enable", ""),
            "in a cluster": "ctas" in settings,
        }
        return {f"in place, {form}" for form, applies in forms.items() if applies and self.areas}

    def kernel(self, kind: str) -> Kernel:
        self.scope.tensors += getattr(self, kind)()
        used = {x for _, op in self.body.walk() for x in op.operands}
        for x in [x for x in self.scope.tensors if x not in used][-3:]:
            self.store(x)
        if not any(op.must_stay() for op in self.body.ops):
            self.store(self.tensor())
        drawn = self.settings()
        if kind == "scheduled":
            drawn = {name: value for name, value in drawn.items() if name != "disable"} | self.any_schedule()
        settings = {name: str(value) for name, value in drawn.items()}
        if kind == "boxes":
            force_promotion(self.pick, settings)
        if kind == "long_chain":
            settings["must_fit"] = "1"
        return Kernel(self.body, settings, {kind, *self.kinds, *self.forms(settings)})


def force_promotion(pick: random.Random, settings: dict[str, str]) -> None:
    """Mostly. The other kernels get it where it is expected to pay."""
    for setting, wanted in (("enable", pick.random() < 0.8), ("disable", False)):
        names = [name for name in settings.pop(setting, "").split(",") if name not in ("", "promote-tma")]
        if names := names + ["promote-tma"] * wanted:
            settings[setting] = ",".join(names)


def kind_of(seed: int) -> str:
    return random.Random(f"kind {seed}").choices(list(KINDS), [kind.weight for kind in KINDS.values()])[0]


def promise_distinct(pick: random.Random, kernel: Kernel) -> None:
    """Only what is true, and not always all of that."""
    if names := [name for name in distinct_among([p.name for p in kernel.parameters()]) if pick.random() < 0.85]:
        kernel.settings["distinct"] = ",".join(names)
        kernel.kinds.add("with distinct parameters")


def generate(seed: int) -> tuple[Kernel, dict[str, np.ndarray]]:
    """The first valid kernel that the seed gives, and what it must leave in its buffers."""
    pick, kind = random.Random(seed), kind_of(seed)
    while True:
        kernel = Generator(pick, pick.random() < KINDS[kind].tuned_share).kernel(kind)
        if pick.random() < 0.8:  # The rest keep their dead code.
            kernel.remove_dead_code()
        try:
            expected = evaluate(kernel)
        except Undefined:
            continue
        if pick.random() < PROMISED_SHARE:
            promise_distinct(pick, kernel)
        if pick.random() < STEALING_SHARE:
            kernel.settings["enable"] = ",".join(filter(None, [kernel.settings.get("enable"), "steal-work"]))
        return kernel, expected
