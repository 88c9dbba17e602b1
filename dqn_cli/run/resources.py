"""How much memory and disk this process may still use."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from dqn_cli.core.errors import UserError

# For cgroup versions 2 and 1: the controller's folder, its files for the limit and the usage, and the
# line of memory.stat with the file cache that would be dropped before the limit is hit.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def available_memory() -> int:
    limits = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        limits += cgroup_headroom(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
        process = psutil.Process()
        if (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            limits.append(address_space - process.memory_info().vms)
    return max(0, min(limits))


def cgroup_headroom(membership: Path, root: Path) -> list[int]:
    """Bytes left under each limit that a container or scheduler has set on this process or its parents."""
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            group = Path(line.split(":", 2)[2].lstrip("/"))
            groups |= {group, *group.parents}
    left = []
    for controller, limit, usage, cache in _CGROUP_FILES:
        for folder in (root / controller / group for group in groups):
            with suppress(OSError, ValueError):  # no such group, or a limit of "max"
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                left.append(room)
                statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                left[-1] += int(statistics.get(cache, 0))
    return left


def free_disk(folder: Path) -> int:
    """Free bytes where `folder` is or will be. Refuses one that cannot be written."""
    existing = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        raise UserError(f"{existing} is not a folder that can be written to. Move it, or run dqn somewhere else.")
    return shutil.disk_usage(existing).free


def size_text(size: float) -> str:
    return f"{size / 1e9:,.2f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
