"""Finds uses of the registers of a WGMMA in flight, in the machine code of a cubin.

A WGMMA may read its registers until a wait retires its group. Before CUDA 13.3, ptxas can reuse
them sooner, though the PTX is right. The simulator runs PTX, and so can't see that.

    HGMMA.64x8x16.F32 R24, R32, gdesc[UR8], R24, gsb0   // A is R32 to R35; gsb0 commits a group
    WARPGROUP.DEPBAR.LE gsb0, 0x1                       // one group may stay in flight
    LDS.128 R32, [UR4]                                  // a hazard

It can also give the registers of an operand that was made before a loop to that of another WGMMA
in the loop. The first then reads its own operand in one iteration, and the other's ever after.

And it can read a sum after a wait that leaves the sum's last WGMMA in flight.

The search takes every path from each WGMMA, round loops and into calls, whatever its conditions.
"""

import itertools
import re
import subprocess
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

A_REGISTERS = 4
"""For every shape and type."""


@dataclass(eq=False)
class Instruction:
    address: str
    text: str
    writes: frozenset[int]
    reads: frozenset[int]
    successors: list["Instruction"] = field(default_factory=list, repr=False)

    def __str__(self):
        return f"{self.address}: {self.text}"

    @cached_property
    def operand_a(self):
        """The registers of A. There are none unless this is a WGMMA that takes A from them."""
        first = re.search(r"GMMA\S* \w+, R(\d+)", self.text)
        return set(range(int(first[1]), int(first[1]) + A_REGISTERS)) if first else set()

    @cached_property
    def sum(self):
        """The registers of the accumulator, if this is a WGMMA."""
        found = re.search(r"GMMA\.64x(\d+)x\S* R(\d+)", self.text)
        return set(range(int(found[2]), int(found[2]) + int(found[1]) // 2)) if found else set()

    # A commit or a wait under a predicate may not happen, so it doesn't count.

    @cached_property
    def commits(self):
        return bool(re.match(r"\w+GMMA.* gsb0$", self.text))

    @cached_property
    def groups_left(self):
        """How many groups this lets stay in flight, or None if it is no wait."""
        wait = re.match(r"WARPGROUP\.DEPBAR\.LE gsb0, (\w+)", self.text)
        return int(wait[1], 16) if wait else None

    @cached_property
    def targets(self):
        is_jump = re.match(r"(@\S+ )?(BRA|BRX|JMP|JMX|CALL)", self.text)
        return (
            re.findall(r"(?:`\(|BRANCH_TARGETS |(?<=\d),)([\w.$]+)", self.text) if is_jump else []
        )

    @cached_property
    def falls_through(self):
        return not re.match(r"EXIT$|RET|BPT\.TRAP|(BRA|JMP) `|BRX|JMX", self.text)


def disassemble(cubin):
    """The instructions, each with its successors and with what nvdisasm says that it writes."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = ["nvdisasm", "--print-code", "--life-range-mode", "narrow", file.name]
        listing = subprocess.check_output(command, text=True)

    code, labels, first_column = [], {}, None
    for line in listing.splitlines():
        # Beside the code is a table with a column for each register.
        text, _, table = line.partition("// |")
        marks = table.partition("|")[0]
        if "#" in marks:
            first_column = marks.index("#") + 2
        if label := re.match(r"(\S+):", text):
            labels[label[1]] = len(code)
        elif found := re.match(r"\s+/\*(\w+)\*/\s+(.*?)\s*;", text):
            assert marks and first_column, f"nvdisasm gave no life ranges for {line}"
            writes, reads = (
                frozenset(each.start() for each in re.finditer(signs, marks[first_column:]))
                for signs in ("[x^]", "[xv]")
            )
            if "CALL" in found[2]:  # marked with what any callee may do; the search sees this one's
                writes = reads = frozenset()
            code.append(Instruction(found[1], found[2], writes, reads))

    for index, instruction in enumerate(code):
        places = [labels[label] for label in instruction.targets]
        places += [index + 1] * instruction.falls_through
        instruction.successors = [code[place] for place in places if place < len(code)]
    return code


def in_flight_under(wgmma, most_groups):
    """Each instruction that can run before this WGMMA is retired."""
    # The count is of the groups committed since the WGMMA was issued, its own included.
    pending = [(each, int(wgmma.commits)) for each in wgmma.successors]
    seen = set()
    while pending:
        instruction, groups = pending.pop()
        if (instruction, groups) in seen:
            continue
        seen.add((instruction, groups))
        if instruction.groups_left is None or groups <= instruction.groups_left:
            groups = min(groups + instruction.commits, most_groups + 1)
            pending += [(each, groups) for each in instruction.successors]
    return {instruction for instruction, _ in seen}


def readers_of(writer, register):
    """Each WGMMA whose A has what this wrote to the register."""
    pending, seen = list(writer.successors), set()
    while pending:
        instruction = pending.pop()
        if instruction not in seen:
            seen.add(instruction)
            pending += [] if register in instruction.writes else instruction.successors
    return {each for each in seen if register in each.operand_a}


def stolen_operands_in(code):
    """A WGMMA with two sources of A, one of which is the only source of another in its loop."""
    firsts = {min(each.operand_a) for each in code if each.operand_a}
    sources = defaultdict(set)
    for writer in code:
        for register in firsts & writer.writes:
            for reader in readers_of(writer, register):
                sources[reader].add(writer)
    return sorted(
        f"{thief} takes A of {victim}"
        for (victim, several), (thief, own) in itertools.permutations(sources.items(), 2)
        if own < several and len(own) == 1 and victim in readers_of(thief, min(thief.operand_a))
    )


def hazards_in(code):
    most_groups = max((each.groups_left or 0 for each in code), default=0)
    found = []
    for wgmma in (each for each in code if each.sum):
        for other in in_flight_under(wgmma, most_groups):
            if other.writes & wgmma.operand_a:
                found.append(f"{other} overwrites A of {wgmma}")
            # A PRMT may take a half that nothing needs from any register.
            if other.reads & wgmma.sum and not other.sum and "PRMT" not in other.text:
                found.append(f"{other} reads the sum of {wgmma}")
    return stolen_operands_in(code) + sorted(found)
