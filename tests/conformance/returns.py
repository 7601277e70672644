"""The return values that Ansible documents for a module, as far as two runs can agree on them."""

import json
import os
import subprocess
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

STORE = Path(os.environ.get("TESTHOST_STORE", "/var/tmp/testhost"))
# Times, places on the disk, temporary names, and the wording of messages.
UNSTABLE = {
    "atime", "ctime", "mtime", "inode", "dev", "version", "start", "end", "delta", "elapsed", "cache_update_time",
    "msg", "backup_file", "backup", "backupdest", "ansible_facts",
}  # fmt: skip
# What the programs that they run happen to print, and the temporary copy that they work from.
UNSTABLE_IN = {
    "apt": {"stdout", "stderr"},
    "dpkg_divert": {"commands"},
    "openssh_keypair": {"fingerprint", "public_key"},
    "pip": {"stdout", "stderr", "cmd"},
    "user": {"stdout", "stderr"},
    "copy": {"src"},
    "template": {"src"},
    "get_url": {"src"},
    "unarchive": {"src"},
    "tempfile": {"path"},
    # Ansible reads these with `lsattr -v`, which an overlay refuses.
    "stat": {"attributes"},
    "systemd": {"status"},
    "systemd_service": {"status"},
}


@cache
def documented(module: str) -> dict[str, Any]:
    kept = STORE / "returns" / f"{module}.json"
    if not kept.exists():
        command = [str(STORE / "ansible/bin/ansible-doc"), "--json", module]
        said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout
        kept.parent.mkdir(exist_ok=True)
        kept.write_bytes(said or b"{}")
    pages = json.loads(kept.read_text()).values()
    return next((page.get("return") or {} for page in pages), {})


def flattened(
    value: Any, described: dict[str, Any], place: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each documented value within `value`, with the names that lead to it."""
    if isinstance(value, list) and value and all(isinstance(item, dict) and "path" in item for item in value):
        # `find` gives its files in the order of the disk.
        yield place, sorted(str(item["path"]) for item in value)
        for item in value:
            yield from flattened(item, described, (*place, str(item["path"])))
    elif isinstance(value, dict):
        for name, item in value.items():
            if name not in UNSTABLE and (name in described or not described):
                yield from flattened(item, described.get(name, {}).get("contains", {}), (*place, name))
    else:
        yield place, value


def differences(module: str, expected: dict[str, Any], got: dict[str, Any]) -> list[str]:
    """Each documented value that Ansible gave, and that haler lacks or gives otherwise."""
    described = documented(module)
    if not described:
        return []
    left_out = UNSTABLE_IN.get(module.rpartition(".")[2], set())
    have = dict(flattened(got, described))
    return [
        f"{'.'.join(place)}: expected {value!r}, got {have.get(place, 'nothing')!r}"
        for place, value in flattened(expected, described)
        if value is not None and not left_out & set(place) and have.get(place, ...) != value
    ]
