"""Keeps a machine's project and home folder as text, and puts them back in another place.

    archive.py RELEASE ROOT URL    fills ROOT/repo and ROOT/home; the model is at URL

`files.txt` has the files, `history.txt` git's objects and refs, and `store.sql` the store.
Workspaces, the store's snapshots and praetor's caches of git are left out: it makes them anew.
"""

import hashlib
import os
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

STORE = "home/.praetor/projects/@STATE@/store.sqlite"
LEFT_OUT = re.compile(
    r"repo/\.git/(objects|refs|logs|packed-refs|worktrees/[^/]+/logs)(/|$)"
    r"|home/\.praetor/projects/[^/]+/(workspaces|snapshots|git|store\.sqlite[^/]*)(/|$)"
)
# Refs that carry the objects which no real ref reaches, such as the commit of an open landing.
DANGLING = "refs/dangling/"


def git(root, *args, text=None, index=None):
    env = {"PATH": os.environ["PATH"], "HOME": str(root / "home"), "GIT_CONFIG_NOSYSTEM": "1"}
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    options = {"cwd": root / "repo", "env": env, "input": text, "encoding": "utf-8"}
    return subprocess.check_output(["git", *args], **options)


def places(root, url):
    """Each placeholder, and what it stands for on this machine."""
    state = "repo-" + hashlib.sha256(bytes(root / "repo")).hexdigest()[:12]
    return {"@ROOT@": str(root), "@STATE@": state, "@MODEL@": url}


def hide(text, root, url):
    for placeholder, value in places(root, url).items():
        text = text.replace(value, placeholder)
    # A lock names the host of its holder.
    return text.replace(f" on {os.uname().nodename}, since ", " on host, since ")


def fill(text, root, url):
    for placeholder, value in places(root, url).items():
        text = text.replace(placeholder, value)
    return text


def drop_dangling_refs(root):
    deletions = git(root, "for-each-ref", "--format=delete %(refname)", DANGLING)
    git(root, "update-ref", "--stdin", text=deletions)


def pack(root, url, release):
    entries = []
    for path in sorted(root.rglob("*")):
        name = str(path.relative_to(root))
        if LEFT_OUT.match(name) or path.is_dir():
            continue
        if path.name == "index":
            entries.append(f"==> index {name}\n{git(root, 'ls-files', '--stage', index=path)}\n")
        else:
            entries.append(f"==> {path.stat().st_mode & 0o777:o} {name}\n{path.read_text()}\n")
    (release / "files.txt").write_text(hide("".join(entries), root, url))

    found = git(root, "fsck", "--dangling", "--no-reflogs", "--no-progress")
    for kind, name in re.findall(r"^dangling (commit|tree) (\w+)", found, re.M):
        commit = name if kind == "commit" else git(root, "commit-tree", "-mTree", name).strip()
        git(root, "update-ref", DANGLING + name, commit)
    (release / "history.txt").write_text(git(root, "fast-export", "--all"))
    drop_dangling_refs(root)

    store = sqlite3.connect(f"file:{root / fill(STORE, root, url)}?mode=ro", uri=True)
    assert store.execute("SELECT count(*) FROM landings WHERE open").fetchone() == (1,)
    names = ["journal_mode", "user_version"]
    lines = [f"PRAGMA {name} = {store.execute(f'PRAGMA {name}').fetchone()[0]};" for name in names]
    (release / "store.sql").write_text(hide("\n".join([*lines, *store.iterdump(), ""]), root, url))
    store.close()


def unpack(release, root, url):
    git(root, "init", "--quiet", "--template=")
    git(root, "fast-import", "--quiet", text=(release / "history.txt").read_text())
    drop_dangling_refs(root)

    text = fill((release / "files.txt").read_text(), root, url)
    parts = re.split(r"^==> (\w+) (.*)\n", text, flags=re.M)
    for mode, name, contents in zip(parts[1::3], parts[2::3], parts[3::3]):
        path, contents = root / name, contents.removesuffix("\n")
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == "index":
            git(root, "update-index", "--index-info", text=contents, index=path)
        else:
            path.write_text(contents)
            path.chmod(int(mode, 8))
    # An index that git wrote holds the files' times.
    for folder in [root / "repo", *root.glob("repo/.praetor/worktrees/*/")]:
        git(root, "-C", str(folder), "status")

    store = sqlite3.connect(root / fill(STORE, root, url))
    store.executescript(fill((release / "store.sql").read_text(), root, url))
    store.close()


if __name__ == "__main__":
    unpack(Path(sys.argv[1]), Path(sys.argv[2]).resolve(), sys.argv[3])
