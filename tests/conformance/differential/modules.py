"""Random tasks, each with the files that it starts from.

In a task, `@` stands for the case's own folder, and `NAME` for the name of its user, unit or package.
"""

from collections.abc import Callable
from random import Random
from typing import Any

Arguments = dict[str, Any]

LINES = [
    "Port 22", "#Port 22", "Port 2222", "  Port 22", "PermitRootLogin yes", "", "# a comment", "key=value", "key = other",
    "Match User é", "# BEGIN ANSIBLE MANAGED BLOCK", "# END ANSIBLE MANAGED BLOCK", "a.b*c", "\t",
]  # fmt: skip
INI_LINES = ["[main]", "[other]", "[main]", "", "port = 1", "port=2", "name = a b", "# note", "flag", "; old = 1", "#size=3"]
PATTERNS = ["^Port", "^#?Port", "22$", r"^\s*Port (\d+)", "^$", "key", "^nothing", r"(\w+) ?= ?(\w+)", "(?i)^permit", "é", "^#.*"]
MODES = ["0644", "0600", "755", 0o640, "u=rw,go=r", "a+x", "g-w,o=", "u=rwX,g=rX", "2775", "o=u"]
# What `setup` makes in each folder, beside the file `text`.
PATHS = ["text", "text", "absent", "folder", "empty", "link", "broken", "folder/inner", "absent/below", "to-folder"]


def text(random: Random, lines: list[str]) -> str:
    chosen = random.choices(lines, k=random.randint(0, 7))
    return "\n".join(chosen) + ("\n" if chosen and random.random() < 0.85 else "")


def setup(folder: str, content: str) -> str:
    """A shell script that makes the starting files."""
    return (
        f"mkdir -p {folder}/folder/deep {folder}/empty; cd {folder}; echo {content.encode().hex().upper()} | basenc -d --base16 >text\n"
        "echo inner >folder/inner; echo log >folder/deep/a.log; : >folder/.hidden; chmod 640 folder/inner\n"
        "ln -s text link; ln -s nowhere broken; ln -s folder to-folder\n"
    )


def some(random: Random, chance: float, **options: list[Any]) -> Arguments:
    return {name: random.choice(values) for name, values in options.items() if random.random() < chance}


def one(random: Random, *choices: Arguments) -> Arguments:
    return random.choice(choices)


def attributes(random: Random) -> Arguments:
    return some(random, 0.25, mode=MODES, owner=["daemon", "0", "4321"], group=["adm", "root"])


def place(random: Random) -> Arguments:
    anchors = [*PATTERNS, "EOF"]
    return random.choice([{}, {"insertafter": random.choice(anchors)}, {"insertbefore": random.choice([*PATTERNS, "BOF"])}])


def edited(random: Random) -> Arguments:
    return {"path": "@/" + random.choice(["text"] * 8 + ["absent", "link", "absent/below"]), **attributes(random)}


def lineinfile(random: Random) -> Arguments:
    search = random.choice([{}, {"regexp": random.choice(PATTERNS)}, {"search_string": random.choice(["Port", "a.b*", "="])}])
    if "regexp" in search and random.random() < 0.2:
        return {**edited(random), **search, "backrefs": True, "line": random.choice([r"\g<0> more", "plain"])}
    flags = some(random, 0.25, state=["absent"], firstmatch=[True], create=[True])
    return {**edited(random), **search, **place(random), **flags, "line": random.choice(LINES)}


def blockinfile(random: Random) -> Arguments:
    flags = some(random, 0.2, state=["absent"], create=[True], prepend_newline=[True], append_newline=[True], marker=["; {mark}"])
    return {**edited(random), **place(random), **flags, "block": random.choice(["", "a", "a\nb\n", "\n x\n\n"])}


def replace(random: Random) -> Arguments:
    flags = some(random, 0.2, after=["Port", "comment\n", "absent"], before=["key", "Match"])
    return {**edited(random), **flags, "regexp": random.choice(PATTERNS), "replace": random.choice(["", "x", r"<\g<0>>", r"a\nb"])}


def ini_file(random: Random) -> Arguments:
    flags = some(random, 0.2, state=["absent"], exclusive=[False], no_extra_spaces=[True], ignore_spaces=[True], create=[False])
    flags |= some(random, 0.1, allow_no_value=[True], modify_inactive_option=[False])
    value = one(random, {"value": "1"}, {"value": "a b"}, {"value": ""}, {"values": ["1", "3"]}, {})
    names = some(random, 0.9, section=["main", "other", "new"], option=["port", "name", "flag", "old", "size", "new"])
    return {**edited(random), **flags, **value, **names}


def file(random: Random) -> Arguments:
    state = some(random, 0.9, state=["absent", "directory", "directory", "file", "touch", "link", "link", "hard"])
    if state.get("state") in ("link", "hard"):
        state["src"] = "@/" + random.choice(PATHS)
    if state.get("state") == "directory":
        state |= some(random, 0.4, recurse=[True])
    return {"path": "@/" + random.choice(PATHS), **state, **attributes(random), **some(random, 0.25, force=[True], follow=[False])}


def copy(random: Random) -> Arguments:
    source = one(
        random,
        {"content": random.choice(["", "a\n", "inner\n", {"a": [1]}, 5])},
        {"src": random.choice(["plain.txt", "tree", "tree/"])},
        {"src": "@/" + random.choice(["text", "link", "absent", "folder/inner"]), "remote_src": True},
    )
    flags = some(random, 0.15, force=[False], follow=[True], directory_mode=["0750"], validate=["grep -q a %s"])
    return {"dest": "@/" + random.choice([*PATHS, "new/", "folder/"]), **source, **flags, **attributes(random)}


def template(random: Random) -> Arguments:
    flags = some(random, 0.2, force=[False], follow=[True], trim_blocks=[False], lstrip_blocks=[True], newline_sequence=["\r\n"])
    return {"src": "page.j2", "dest": "@/" + random.choice(PATHS), **flags, **attributes(random)}


def stat(random: Random) -> Arguments:
    flags = some(random, 0.3, follow=[True], checksum_algorithm=["md5", "sha256"], get_checksum=[False], get_mime=[False])
    return {"path": "@/" + random.choice(PATHS), **flags}


def find(random: Random) -> Arguments:
    flags = some(random, 0.3, recurse=[True], hidden=[True], follow=[True], depth=[1, 2], size=["1", "-5"], excludes=["inner", "t*"])
    flags |= some(random, 0.3, file_type=["any", "directory", "link"], patterns=["*.log", "t*,in*", ["?ext"]], contains=["Port", ".*n"])
    return {"paths": random.choice(["@", "@/folder", "@/absent", ["@/folder/", "@/empty"]]), **flags}


def running(random: Random) -> Arguments:
    guards = some(random, 0.2, creates=["text", "absent", "fol*"], removes=["text", "absent"])
    return {"chdir": "@", **guards, **some(random, 0.2, stdin=["a b", "x\n"], stdin_add_newline=[False])}


def command(random: Random) -> Arguments:
    lines = ["cat text", "cat", "echo 'a  b' \"c\\\"d\" e\\ f", "echo $HOME ~ *", "ls absent", "no-such-program", "printf 'a\\r\\n\\n'"]
    line = one(random, {"cmd": random.choice(lines)}, {"argv": ["echo", "a b", "$HOME", 3]})
    return {**line, **running(random), **some(random, 0.2, strip_empty_ends=[False], expand_argument_vars=[False])}


def shell(random: Random) -> Arguments:
    lines = ["wc -l <text", "cat >new", "echo a; echo b >&2; exit 3", "echo *\necho 'two\n lines'", "kill -9 $$", "echo \"${0##*/}\""]
    return {"cmd": random.choice(lines), **running(random), **some(random, 0.2, executable=["/bin/bash"])}


def set_fact(random: Random) -> Arguments:
    values = ["yes", "False", "010", "1.50", "[1, 2]", "", None, 3, {"a": ["no"]}, "a=b c"]
    return {random.choice(["one", "Two_2", "_x", "1bad", "a-b"]): random.choice(values), **some(random, 0.3, cacheable=[True])}


def include_vars(random: Random) -> Arguments:
    flags = some(random, 0.3, depth=[1], files_matching=["^a", "json$"], ignore_files=[["b.json"]], extensions=[["yml"]])
    flags |= some(random, 0.7, ignore_unknown_extensions=[True])
    source = random.choice([{"file": random.choice(["a.yml", "more/b.json", "absent.yml", "more/notes.txt"])}, {"dir": "vars/more", **flags}])
    return {**source, **some(random, 0.3, name=["all_of_it"])}


def user(random: Random) -> Arguments:
    flags = some(random, 0.2, shell=["/bin/sh", "/bin/bash"], comment=["", "A B"], group=["adm", "absent"], password=["!", "$6$a$b"])
    flags |= some(random, 0.2, groups=["", "adm", ["adm", "tty"]], append=[True], home=["@/home", "@/new", "@/folder"], create_home=[False])
    flags |= some(random, 0.12, state=["absent"], remove=[True], move_home=[True], system=[True], password_lock=[True, False])
    # Without groups, `append` is an error in Ansible alone, and the numbers of all later users would differ.
    if "append" in flags:
        flags.setdefault("groups", "adm")
    return {"name": "NAME", **flags, **some(random, 0.1, expires=[-1, 2e9], update_password=["on_create"], password_expire_max=[9])}


def service(random: Random) -> Arguments:
    flags = some(random, 0.7, state=["started", "stopped", "restarted", "reloaded"], enabled=[True, False])
    return {"name": random.choice(["NAME", "NAME", "NAME.service", "absent"]), **flags}


def package(random: Random) -> Arguments:
    name = random.choice(["NAME", "NAME", ["NAME"], "NAME=1", "NAME=2", "NAME=1*", "NAME>=2", "absent"])
    return {"name": name, "state": random.choice(["present", "present", "latest", "absent"])}


def apt(random: Random) -> Arguments:
    return {**package(random), **some(random, 0.25, purge=[True], only_upgrade=[True], allow_downgrade=[True])}


def start(random: Random, module: str) -> str:
    """A shell script that brings the case's user, unit or package into some state."""
    if module == "user":
        return random.choice(["", "useradd -m -d @/home NAME", "useradd -d @/home -G tty -p x -s /bin/bash NAME"])
    if module == "service":
        unit = "[Service]\nType=oneshot\nRemainAfterExit=1\nExecStart=true\nExecReload=true\n[Install]\nWantedBy=default.target"
        first = random.choice(["", "systemctl start NAME", "systemctl enable --no-reload --now NAME"])
        return f"echo '{unit}' >/etc/systemd/system/NAME.service; {first}"
    if module in ("apt", "package"):
        return "offer NAME 1; offer NAME 2; " + random.choice(["", "dpkg -i /srv/apt/NAME_1.deb", "dpkg -i /srv/apt/NAME_2.deb"])
    return ""


# These print what has become of it.
PACKAGE_STATE = "dpkg-query -W -f '${Status} ${Version}' NAME"
STATES = {
    "user": "getent passwd NAME; getent shadow NAME; id NAME",
    "service": "systemctl is-active NAME; systemctl is-enabled NAME",
    "apt": PACKAGE_STATE,
    "package": PACKAGE_STATE,
}
BEFORE_SETUP = r"""mkdir /srv/apt; echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list; : >/srv/apt/Packages
offer() {
  mkdir -p /tmp/deb/DEBIAN; printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: -\nDescription: -\n' $1 $2 >/tmp/deb/DEBIAN/control
  dpkg-deb -Znone -b /tmp/deb /srv/apt/$1_$2.deb
  { cat /tmp/deb/DEBIAN/control; printf 'Filename: ./%s\nSize: %s\n\n' $1_$2.deb $(stat -c %s /srv/apt/$1_$2.deb); } >>/srv/apt/Packages
}
"""
AFTER_SETUP = "apt-get update"

# Each module with its share of the cases. Those that are slow under Ansible have less.
GENERATORS: dict[str, tuple[Callable[[Random], Arguments], int]] = {
    **{make.__name__: (make, 10) for make in (file, copy, lineinfile, blockinfile, replace, ini_file, find)},
    **{make.__name__: (make, 4) for make in (template, stat, command, shell, user)},
    **{make.__name__: (make, 3) for make in (set_fact, include_vars)},
    service.__name__: (service, 2),
    **{make.__name__: (make, 1) for make in (apt, package)},
}
# The files beside the playbook.
SOURCES = {
    "files/plain.txt": "a plain file\n",
    "files/tree/one": "a\n",
    "files/tree/sub/two": "aa\n",
    "vars/a.yml": "first: 1\nlist: [yes, 0o7, 010]\n",
    "vars/more/a.yml": "first: 2\n",
    "vars/more/b.json": '{"first": 1e3, "second": "\\ud83d\\ude80"}',
    "vars/more/notes.txt": "third: 3\n",
    "vars/more/deep/c.yaml": "first: deep\n",
    "templates/page.j2": "a\n  {% if true %}\n{{ 1 + 1 }}\n  {% endif %}\n\n",
}
