"""The benchmarks. They change the machine, so `benches/run` starts this in a disposable host."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import scale
from timing import HALER, Contender, commit, race, shell, write

ANSIBLE = {"ANSIBLE_PIPELINING": "1", "ANSIBLE_PYTHON_INTERPRETER": "/usr/bin/python3"}
LOCAL = ["-i", "localhost,", "-c", "local"]
PACKAGES = ["acl", "bzip2", "ca-certificates", "cron", "curl", "file", "git", "rsync", "sudo", "unzip"]
SERVICES = ["cron", "dbus", "ssh", "systemd-journald", "systemd-logind"]


def mixed_repository() -> Path:
    tasks: list[dict[str, Any]] = [{"apt": {"name": name, "state": "present"}} for name in PACKAGES]
    tasks += [
        {"user": {"name": f"bench{n}", "shell": "/bin/bash", "groups": "users", "append": True}} for n in range(10)
    ]
    files = {
        "templates/app.conf.j2": "# {{ ansible_facts.hostname }}\n{% for k, v in settings.items() %}\n{{ k }} = {{ v }}\n{% endfor %}\n"
    }
    for n in range(40):
        place, owned = f"/srv/bench/{n}", {"owner": "root", "group": "root", "mode": "0644"}
        files[f"files/{n}.txt"] = f"line of file {n}\n" * 100
        tasks += [
            {"file": {"path": place, "state": "directory", "mode": "0755", "owner": f"bench{n % 10}"}},
            {"copy": {"src": f"{n}.txt", "dest": f"{place}/copied", **owned}},
            {"template": {"src": "app.conf.j2", "dest": f"{place}/app.conf", **owned}, "notify": "Restart cron"},
            {
                "lineinfile": {
                    "path": "/srv/bench/shared.conf",
                    "regexp": f"^key{n}\\s*=",
                    "line": f"key{n} = {n}",
                    "create": True,
                }
            },
        ]
    tasks += [{"lineinfile": {"path": "/etc/ssh/ssh_config", "line": f"# note {n}"}} for n in range(10)]
    tasks += [
        {"service": {"name": name, **wanted}}
        for name in SERVICES
        for wanted in ({"state": "started"}, {"enabled": True})
    ]
    play = {
        "hosts": "localhost",
        "vars": {"settings": {f"option{n}": n for n in range(20)}},
        "tasks": [{"name": f"Task {n}", **task} for n, task in enumerate(tasks)],
        "handlers": [{"name": "Restart cron", "service": {"name": "cron", "state": "restarted"}}],
    }
    folder = write(Path("/srv/origin"), {**files, "local.yml": json.dumps([play], indent=1)})
    commit(folder)
    return folder


def rival(*words: str) -> list[Contender]:
    folder = os.environ["VOLANT"]
    environment = {"VOLANT_AGENT_DIR": f"{folder}/bin", "VOLANT_PYTHON": f"{folder}/py/bin/python", **ANSIBLE}
    command = [f"{folder}/bin/volant", *words, "-e", "ansible_python_interpreter=/usr/bin/python3"]
    return [Contender("volant", command, 10, environment, warm_ups=4)] if folder else []


def pull() -> None:
    folder = mixed_repository()
    flags = ["-U", f"file://{folder}", "-C", "v1", "-i", "localhost,", "local.yml"]
    haler = Contender("haler pull", [HALER, "pull", *flags], 60, warm_ups=2)
    ansible = Contender("ansible-pull", ["/opt/ansible/bin/ansible-pull", "--full", *flags], 2, ANSIBLE)
    race(folder, [haler, *rival("pull", "--full", "-d", "/srv/rival", *flags), ansible])


def converged_case() -> Path:
    folder = Path(shutil.copytree(os.environ["CASE"], "/srv/case"))
    shell(f"[ ! -e prepare.sh ] || sh prepare.sh; {HALER} apply {' '.join(LOCAL)} site.yml 2>&1", folder)
    return folder


def roles(name: str) -> None:
    folder = converged_case()
    haler = Contender("haler apply", [HALER, "apply", *LOCAL, "site.yml"], 4 if name == "cis" else 20)
    ansible = Contender(
        "ansible-playbook",
        ["/opt/ansible/bin/ansible-playbook", *LOCAL, "site.yml"],
        1 if name == "cis" else 2,
        ANSIBLE,
    )
    race(folder, [haler, *(own_commands(folder) if name == "cis" else rival("playbook", *LOCAL, "site.yml")), ansible])


def own_commands(folder: Path) -> list[Contender]:
    """The floor for a role that audits by shell: a script of the commands that its tasks ran."""
    output = subprocess.run(
        [HALER, "apply", "-v", *LOCAL, "site.yml"], cwd=folder, capture_output=True, text=True, check=True
    ).stdout
    commands = [
        json.JSONDecoder().raw_decode(result[result.index("{\n") :])[0].get("cmd")
        for result in output.split("\nTASK [")
        for result in split_results(result)
    ]
    # Two `apt` tasks ask for these on every run.
    commands += [["apt-get", "-q", "update"], ["apt-get", "--simulate", "upgrade"]]
    (folder / "commands.json").write_text(json.dumps([command for command in commands if command]))
    replay = "import json, subprocess as s\nfor c in json.load(open('commands.json')):\n s.run(['/bin/bash', '-c', c] if isinstance(c, str) else c, capture_output=True)"
    return [Contender("its commands alone", ["python3", "-c", replay], 4)]


def split_results(task: str) -> list[str]:
    return [part[part.rindex(" => {\n") :] + "\n}" for part in task.split("\n}") if " => {\n" in part]


def ssh() -> None:
    folder = converged_case()
    shell(
        "ssh-keygen -q -t ed25519 -N '' -f /root/key; install -D -m 600 /root/key.pub /root/.ssh/authorized_keys\n"
        "/usr/sbin/sshd -p 2222 -o PermitRootLogin=yes; sleep 1; ssh-keyscan -p 2222 127.0.0.1 >/root/.ssh/known_hosts 2>/dev/null",
        folder,
    )
    remote = ["-i", "far,", "-e", "ansible_host=127.0.0.1 ansible_port=2222", "--private-key", "/root/key"]
    local = Contender("haler, local", [HALER, "apply", *LOCAL, "site.yml"], 20)
    handshake = Contender("ssh true", ["ssh", "-i", "/root/key", "-p", "2222", "127.0.0.1", "true"], 20)
    over_ssh = Contender("haler, over ssh", [HALER, "apply", *remote, "site.yml"], 20, warm_ups=2)
    race(folder, [local, handshake, over_ssh])
    # Each request is one write, which starts with its length in eight bytes.
    shell(
        f"apt-get install -y -qq strace 2>&1; strace -f -b execve -e write -o trace {shlex.join(over_ssh.command)} 2>&1",
        folder,
    )
    trace = (folder / "trace").read_text()
    requests = len(re.findall(r'write\(\d+, "[^"]{1,12}?(\\0){5}', trace))
    print(f"{requests} round trips for {trace.count('TASK [')} tasks")


def python() -> None:
    tasks: list[dict[str, Any]] = []
    for n in range(10):
        tasks += [
            {"community.general.read_csv": {"path": "/etc/group", "delimiter": ":"}},
            {"community.general.interfaces_file": {"dest": "/srv/python/interfaces"}},
            {"community.general.python_requirements_info": {}},
            {"community.general.kernel_blacklist": {"name": f"bench{n}", "blacklist_file": "/srv/python/blacklist"}},
        ]
    filtered = "{% for n in range(10000) %}{{ n | twice }}{% endfor %}"
    books = {
        "modules.yml": tasks,
        "template.yml": [{"set_fact": {"made": filtered}}],
        "loop.yml": [{"set_fact": {"made": "{{ item | twice }}"}, "loop": "{{ range(10000) | list }}"}],
    }
    files = {
        name: json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": own}]) for name, own in books.items()
    }
    files["interfaces"] = "auto lo\niface lo inet loopback\n"
    files["filter_plugins/own.py"] = "class FilterModule:\n def filters(self): return {'twice': lambda n: 2 * n}\n"
    folder = write(Path("/srv/python"), files)
    shell(f"{HALER} apply --ansible-python /opt/ansible/bin/python modules.yml", folder)
    strategies = next(Path("/opt/ansible/lib").glob("*/site-packages/ansible_mitogen/plugins/strategy"))
    mitogen = {"ANSIBLE_STRATEGY": "mitogen_linear", "ANSIBLE_STRATEGY_PLUGINS": str(strategies)}
    for book in books:
        print(f"\n{book}")
        haler = [HALER, "apply", "--ansible-python", "/opt/ansible/bin/python", *LOCAL, book]
        ansible = ["/opt/ansible/bin/ansible-playbook", *LOCAL, book]
        contenders = [Contender("haler", haler, 6, ANSIBLE), Contender("ansible-playbook", ansible, 2, ANSIBLE)]
        if book == "modules.yml":
            contenders.append(Contender("with Mitogen", ansible, 2, ANSIBLE | mitogen))
        race(folder, contenders)


def main(what: str, *names: str) -> None:
    shutil.copy(os.environ["HALER"], HALER)
    if what == "scale":
        scale.run(names)
    else:
        {"pull": pull, "python": python, "ssh": ssh}.get(what, lambda: roles(what))()


if __name__ == "__main__":
    main(*sys.argv[1:])
