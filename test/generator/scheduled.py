"""Loops that give the scheduler many choices, and options that force one of them at random."""

from .ir import Type, Value
from .writer import Writer

OUTCOMES = ("overlap-softmax", "double-accumulator", "multicast", "two-cta", "take-turns")
DEPTH = 32


class Scheduled(Writer):
    def any_schedule(self) -> dict[str, object]:
        """Every outcome is forced or forbidden, so the price has no say. No stages are named for some."""
        wanted = [name for name in OUTCOMES if self.chance(0.6)]
        forbidden = [name for name in (*OUTCOMES, "overlap-mma") if name not in wanted and (name in OUTCOMES or self.chance(0.1))]
        settings = {"enable": ",".join(["warp-specialize", *wanted]), "stages": self.pick.choice([0, 2, 2, 3, 4])}
        return settings | ({"disable": ",".join(forbidden)} if forbidden else {})

    def first_sum(self, type: Type) -> Value:
        rows, columns = type.shape
        return self.pick.choice([
            lambda: self.constant(0, type),
            lambda: self.constant(0, type),
            lambda: self.spread(self.expand(self.random_load("f32", (columns,)), 0), type.shape),
            lambda: self.spread(self.expand(self.random_load("f32", (rows,)), 1), type.shape),
            lambda: self.random_load("f32", type.shape),
        ])()  # fmt: skip

    def loop_of_sums(self, type: Type, kept: list[list[Value]], sums: list[Value]) -> list[Value]:
        """Each sum adds products of loads, or of the products that a trip has made. `kept` are factors from outside."""
        shapes = [(type.shape[0], DEPTH), (DEPTH, DEPTH)]

        def trip(*carried: Value) -> list[Value]:
            known = [list(factors) for factors in kept]

            def factor(which: int) -> Value:
                if not known[which] or self.chance(0.75 if which else 0.4):
                    known[which].append(self.operand("f16", shapes[which]))
                    return known[which][-1]
                return self.pick.choice(known[which])

            def products(total: Value) -> Value:
                for _ in range(self.pick.choice([1, 1, 2])):
                    total = self.multiply(factor(0), factor(1), total)
                return total

            def add_to(total: Value) -> Value:
                kind = self.pick.random()
                if kind < 0.35:
                    return products(total)
                fresh = products(self.constant(0, type))
                if kind < 0.5:
                    return self.binary("subf", total, fresh)
                if self.chance(0.15):
                    self.store(fresh)
                weights = self.convert(fresh, "f16", 3)
                total = self.binary("subf", self.constant(0, type), total) if self.chance(0.5) else total
                return self.multiply(weights, factor(1), total)

            return [add_to(total) for total in carried]

        return self.loop(sums, trip, self.pick.choice([self.parameter("few", "few", "one", "zero16"), self.constant(6)]))

    def scheduled(self) -> list[Value]:
        self.dots_left, self.warps = 0, self.pick.choice([4, 8, 8])
        type = Type("f32", (self.pick.choice([64, 128, 128, 256]), DEPTH))
        kept = [[self.operand("f16", (type.shape[0], DEPTH))] if self.chance(0.4) else [], []]

        def tile() -> list[Value]:
            own = [kept[0] or [self.operand("f16", (type.shape[0], DEPTH))][: self.chance(0.6)], []]
            sums = [self.first_sum(type) for _ in range(self.pick.choice([1, 1, 2]))]
            for _ in range(self.pick.choice([1, 1, 2])):
                sums = self.loop_of_sums(type, own, sums)
            for total in sums:
                self.store(total)
            return []

        return self.loop([], tile) if self.chance(0.5) else tile()
