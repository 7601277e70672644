"""Large inputs, each beside a tenth of itself: ten times the input should cost at most twelve times the time."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from timing import HALER, Contender, Sample, commit, shell, write

WORK = Path("/srv/scale")
APPLY = ["apply", "site.yml"]
PULL = ["pull", "site.yml", "-U", f"file://{WORK}/origin", "--state-dir", f"{WORK}/state"]

# It prepares an input of the given size, and gives the commands to time, in order and by name.
Workload = Callable[[int], dict[str, list[str]]]


def play(tasks: list[Any], folder: Path = WORK, **keywords: Any) -> dict[str, list[str]]:
    write(
        folder,
        {"site.yml": json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks, **keywords}], indent=1)},
    )
    return {"first": APPLY, "again": APPLY}


def tree(files: int, folder: Path = WORK) -> None:
    write(folder / "tree", {f"{n // 100}/{n}.conf": f"file {n}\n" for n in range(files)})


def tasks(size: int) -> dict[str, list[str]]:
    steps = [
        {"name": f"Task {n}", "file": {"path": f"{WORK}/{{{{ {n} % 50 }}}}", "state": "directory"}, "when": "true"}
        for n in range(size)
    ]
    return {"apply": play(steps)["first"], "check": ["check", "site.yml"]}


def loop(size: int) -> dict[str, list[str]]:
    return {
        "apply": play(
            [{"stat": {"path": "/etc/{{ item }}"}, "loop": f"{{{{ range({size}) | list }}}}", "register": "all"}]
        )["first"]
    }


def variables(size: int) -> dict[str, list[str]]:
    write(
        WORK,
        {
            "group_vars/all.yml": "".join(f"v{n}: 'x{{{{ v{n // 2} | length }}}}'\n" for n in range(1, size))
            + "v0: root\n"
        },
    )
    return {"apply": play([{"set_fact": {f"f{n}": f"{{{{ v{n} }}}}"}} for n in range(0, size, 5)])["first"]}


def growing_list(size: int) -> dict[str, list[str]]:
    return {
        "apply": play(
            [{"set_fact": {"all": "{{ all | default([]) + [item] }}"}, "loop": f"{{{{ range({size}) | list }}}}"}]
        )["first"]
    }


def large_copy(megabytes: int) -> dict[str, list[str]]:
    shell(f"head -c {megabytes}M /dev/urandom >large", WORK)
    return play([{"copy": {"src": "large", "dest": f"{WORK}/copied"}}])


def recursive_copy(files: int) -> dict[str, list[str]]:
    tree(files)
    return play([{"copy": {"src": "tree/", "dest": f"{WORK}/copied"}}])


def recursive_file(files: int) -> dict[str, list[str]]:
    tree(files)
    return play([{"file": {"path": f"{WORK}/tree", "recurse": True, "owner": "nobody", "mode": "u=rwX,go="}}])


def find(files: int) -> dict[str, list[str]]:
    tree(files)
    return {
        "apply": play(
            [{"find": {"paths": f"{WORK}/tree", "recurse": True, "patterns": "*.conf"}, "register": "found"}]
        )["first"]
    }


def lineinfile(megabytes: int) -> dict[str, list[str]]:
    shell(f"seq -f 'setting_%.0f = some value of a usual length' 1 99999999 | head -c {megabytes}M >large.conf", WORK)
    return play(
        [{"lineinfile": {"path": f"{WORK}/large.conf", "regexp": r"^setting_7\s*=", "line": "setting_7 = new"}}]
    )


def history(commits: int) -> dict[str, list[str]]:
    playbook = json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [{"debug": None}]}])
    stream = "".join(
        f"commit refs/heads/main\nmark :{n}\ncommitter b <b@example.test> {n} +0000\ndata 0\n"
        f"M 644 inline site.yml\ndata {len(playbook)}\n{playbook}\nM 644 inline notes/{n % 200}\ndata 8\n{n:07}\n\n"
        + (f"reset refs/tags/v1.{n // 5}.0\nfrom :{n}\n" if n % 5 == 0 else "")
        for n in range(1, commits + 1)
    )
    shell("git init -q -b main --bare origin", WORK)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=WORK / "origin", input=stream, text=True, check=True)
    shell("git pack-refs --all", WORK / "origin")
    return {"first": [*PULL, "-C", "v1.*"], "again": [*PULL, "-C", "v1.*"]}


def journal(files: int) -> dict[str, list[str]]:
    tree(files)
    steps = [
        {
            "copy": {"content": "new {{ item }}", "dest": f"{WORK}/tree/{{{{ item // 100 }}}}/{{{{ item }}}}.conf"},
            "loop": f"{{{{ range({files}) | list }}}}",
        }
    ]
    play(steps, WORK / "origin")
    commit(WORK / "origin")
    state = PULL[-2:]
    return {"first": PULL, "again": PULL, "drift": ["drift", *state], "rollback": ["rollback", *state]}


def lock(roles: int) -> dict[str, list[str]]:
    for n in range(roles):
        commit(
            write(
                WORK / f"role{n}",
                {f"tasks/{name}.yml": f"- debug: msg={n}\n" for name in ["main", *map(str, range(20))]},
            )
        )
    write(
        WORK,
        {
            "requirements.yml": json.dumps(
                [{"src": f"git+file://{WORK}/role{n}", "version": "v1"} for n in range(roles)]
            )
        },
    )
    return {"lock": ["lock"]}


WORKLOADS: list[tuple[Workload, int, str]] = [
    (tasks, 20_000, "tasks"),
    (loop, 10_000, "items"),
    (variables, 5_000, "variables"),
    (growing_list, 10_000, "items"),
    (large_copy, 1_000, "MB"),
    (recursive_copy, 50_000, "files"),
    (recursive_file, 50_000, "files"),
    (find, 50_000, "files"),
    (lineinfile, 100, "MB"),
    (history, 10_000, "commits"),
    (journal, 5_000, "files"),
    (lock, 100, "roles"),
]


def measure(workload: Workload, size: int) -> dict[str, Sample]:
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    commands = workload(size)
    os.sync()
    return {name: Contender(name, [HALER, *words], 1).once(WORK, weigh=True) for name, words in commands.items()}


def run(names: Sequence[str]) -> None:
    print(f"{'':<44}{'a tenth':>12}{'whole':>12}{'ratio':>8}{'memory':>18}")
    for workload, size, unit in WORKLOADS:
        if not names or workload.__name__ in names:
            small, large = measure(workload, size // 10), measure(workload, size)
            for name, whole in large.items():
                label, tenth = f"{workload.__name__}, {size} {unit}: {name}", small[name]
                times = f"{tenth.seconds * 1000:>9.0f} ms{whole.seconds * 1000:>9.0f} ms{whole.seconds / tenth.seconds:>8.1f}"
                print(f"{label:<44}{times}{tenth.megabytes:>8.0f} to {whole.megabytes:>3.0f} MB", flush=True)
