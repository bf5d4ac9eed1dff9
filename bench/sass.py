"""Static figures from nvdisasm's listing of a cubin."""

import re
from dataclasses import dataclass

INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]{4,}\*/\s+(@!?\w+\s+)?([\w.]+)(.*);")
LABEL = re.compile(r"\s*(\.L_\w+):")


@dataclass(frozen=True)
class Instruction:
    opcode: str  # With its modifiers.
    conditional: bool
    operands: str

    @property
    def family(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def is_mma(self) -> bool:
        return self.family.endswith("MMA")


def is_product(opcode: str, has_mma: bool) -> bool:
    family = opcode.partition(".")[0]
    return family.endswith("MMA") if has_mma else family in ("FFMA", "DFMA", "FFMA2")


def parse(listing: str) -> tuple[list[Instruction], dict[str, int]]:
    """The instructions other than NOP, and the index that each label stands before."""
    instructions: list[Instruction] = []
    labels = {}
    for line in listing.splitlines():
        if found := LABEL.match(line):
            labels[found[1]] = len(instructions)
        elif (found := INSTRUCTION.match(line)) and found[2] != "NOP":
            instructions.append(Instruction(found[2], bool(found[1]), found[3]))
    return instructions, labels


def loops(instructions: list[Instruction], labels: dict[str, int]) -> list[range]:
    """A loop runs from a label to the last branch back to it. Retries parked after an EXIT are no part of one."""
    ends = {}
    for index, instruction in enumerate(instructions):
        if instruction.family == "BRA" and (found := re.search(r"\.L_\w+", instruction.operands)):
            start = labels[found[0]]
            if start <= index and not any(i.family == "EXIT" and not i.conditional for i in instructions[start:index]):
                ends[start] = index + 1
    return [range(start, end) for start, end in ends.items()]


def main_loop(listing: str) -> list[Instruction]:
    """Of the innermost loops that multiply, the one that does so most. Empty if there is none."""
    instructions, labels = parse(listing)
    has_mma = any(instruction.is_mma for instruction in instructions)

    def products(loop: range) -> int:
        return sum(is_product(instructions[i].opcode, has_mma) for i in loop)

    candidates = [loop for loop in loops(instructions, labels) if products(loop)]
    innermost = [a for a in candidates if not any(b != a and b.start in a and b.stop <= a.stop for b in candidates)]
    return [instructions[i] for i in max(innermost, key=products, default=range(0))]


def mma_families(listing: str) -> list[str]:
    return sorted({instruction.family for instruction in parse(listing)[0] if instruction.is_mma})
