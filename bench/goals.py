"""What dotptx's code must achieve beside Triton's."""

from measure import Counts

MOST_LOOP_RATIO, MEAN_LOOP_RATIO = 1.05, 0.85


def trips_in_theirs(ours: Counts, theirs: Counts) -> float:
    """ptxas may unroll one loop and not the other, which shows where both use the same MMA. tcgen05's tells no size."""
    comparable = ours.products.keys() == theirs.products.keys() and not any(name.startswith("UTC") for name in ours.mma)
    return sum(theirs.products.values()) / sum(ours.products.values()) if comparable else 1


def loop_ratio(ours: Counts, peers: list[Counts]) -> float | None:
    """Our other instructions for each MMA, over those of the Triton that has the fewest."""
    ratios = [ours.others * trips_in_theirs(ours, theirs) / theirs.others for theirs in peers if ours.loop and theirs.loop]
    return max(ratios, default=None)


def misses(ours: Counts, peers: list[Counts]) -> list[str]:
    """Each goal is held against whichever Triton does better at it."""
    ratio, looping = loop_ratio(ours, peers), [theirs for theirs in peers if ours.loop and theirs.loop]
    goals = {
        "no tensor-core opcode": not ours.mma and any(theirs.mma for theirs in peers),
        "spills": ours.spill_bytes and not all(theirs.spill_bytes for theirs in peers),
        f"ptxas notice {' '.join(ours.notices)}": ours.notices,
        "longer loop": ratio and ratio > MOST_LOOP_RATIO,
        "more barriers": any(ours.barriers * trips_in_theirs(ours, theirs) > theirs.barriers for theirs in looping),
        "lower occupancy": not ours.specialised and any(ours.blocks_per_sm < theirs.blocks_per_sm for theirs in peers),
        "bank conflicts": ours.operand_conflicts,
    }
    return [goal for goal, missed in goals.items() if missed]
