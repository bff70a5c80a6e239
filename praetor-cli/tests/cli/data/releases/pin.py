"""Records a release, so that later versions can be tested against it.

    python3 -B pin.py BINARY SOURCE

BINARY is built from the checkout SOURCE. The record goes beside this file, in a folder named for
the version, where `tests/cli/release.rs` and `.ci/interface/test` find it.
"""

import sys
import tempfile
from pathlib import Path

import archive
import probes
import project
import surface
from machine import Machine

binary, source = sys.argv[1], Path(sys.argv[2]).resolve()
here = Path(__file__).resolve().parent

with tempfile.TemporaryDirectory() as root, Machine(binary, root) as machine:
    release = here / machine.praetor("--version").split()[1]
    release.mkdir()
    project.make(machine)
    archive.pack(machine.root, machine.url, release)
    said = "".join(f"==> {command}\n{text}" for command, text in project.reports(machine).items())
    (release / "reports.txt").write_text(archive.hide(said, machine.root, machine.url))

with tempfile.TemporaryDirectory() as root, Machine(binary, root) as machine:
    seen = surface.observe(machine, probes.candidates(machine, source))
    (release / "surface.txt").write_text(surface.write(seen))
    machine.praetor("hooks", "init")
    (release / "praetor.d.ts").write_text((machine.repo / ".praetor/praetor.d.ts").read_text())

print(f"Now record its libraries: .ci/interface/items record {source} > {release / 'items.txt'}")
