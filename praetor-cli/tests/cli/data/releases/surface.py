"""Compares what a binary offers with what a release offered.

    surface.py RELEASE BINARY    prints what has gone, and then exits with 1

`surface.txt` has a line for each group, such as a command, and below it that group's words.
"""

import sys
import tempfile
import textwrap
from collections import defaultdict
from itertools import chain
from pathlib import Path

import probes
import tour
from machine import Machine


def observe(machine, words):
    surface = defaultdict(set)
    for group, items in chain(probes.accepted(machine, words), tour.everything(machine)):
        surface[group].update(items)
    return surface


def write(surface):
    options = {"width": 100, "break_long_words": False, "break_on_hyphens": False}
    lines = []
    for group, items in sorted(surface.items()):
        assert items or group.startswith("required"), f"nothing was seen of: {group}"
        # A key with its type stands for the bare key.
        typed = {item.rpartition(":")[0] for item in items}
        wrapped = textwrap.wrap(" ".join(sorted(items - typed)), **options)
        lines += [group, *(f"  {line}" for line in wrapped)]
    return "\n".join(lines) + "\n"


def read(text):
    surface, items = {}, []
    for line in text.splitlines():
        if line.startswith(" "):
            items += line.split()
        else:
            items = surface[line] = []
    return surface


def breaks(released, now):
    for group, items in released.items():
        if group.startswith("required"):
            yield from (f"newly {group}: {item}" for item in sorted(now[group] - set(items)))
        else:
            yield from (f"gone from {group}: {item}" for item in items if item not in now[group])


if __name__ == "__main__":
    released = read((Path(sys.argv[1]) / "surface.txt").read_text())
    with tempfile.TemporaryDirectory() as root, Machine(sys.argv[2], root) as machine:
        sys.exit("\n".join(breaks(released, observe(machine, released))) or 0)
