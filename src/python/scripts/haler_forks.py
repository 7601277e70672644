"""Runs Ansible modules for haler: it imports what they share once, and forks for each task.

A request is eight bytes of length, with the task's standard output and error attached, and then JSON. The answer is a
line with the process id, and later one with the exit status. It must run on any Python that a module runs on.
"""

from __future__ import annotations

import array
import ast
import atexit
import base64
import contextlib
import gc
import importlib
import importlib.util
import io
import json
import os
import site
import socket
import sys
import tempfile
import traceback
import types
from typing import Any, NoReturn

# The exit status that asks for the request again, with the archive of `module_utils`.
LACKS_ARCHIVE = 75


def receive(line: socket.socket) -> tuple[dict[str, Any], list[int]] | None:
    streams = array.array("i")
    length, attached, _, _ = line.recvmsg(8, socket.CMSG_SPACE(2 * streams.itemsize), socket.MSG_WAITALL)
    if not attached:
        return None
    streams.frombytes(attached[0][2])
    with line.makefile("rb") as stream:
        return json.loads(stream.read(int.from_bytes(length, "little"))), list(streams)


def installed_state(folders: list[str]) -> list[int]:
    """Differs once a library has been installed or removed."""
    return [os.stat(folder).st_mtime_ns if os.path.isdir(folder) else 0 for folder in folders]


class Modules:
    def __init__(self) -> None:
        self.archive = ""
        self.compiled: dict[str, types.CodeType] = {}

    def take_archive(self, request: dict[str, Any]) -> None:
        with tempfile.TemporaryFile() as file:
            file.write(base64.b64decode(request["archive"]))
            # A module that starts itself anew under another Python can open this path too.
            self.archive = f"/proc/{os.getpid()}/fd/{os.dup(file.fileno())}"
        sys.path.insert(0, self.archive)
        sys.path.extend(request["libraries"])

    def prepare(self, request: dict[str, Any]) -> None:
        """Whatever goes wrong here goes wrong again in the task's own process, which can report it."""
        if request["source"] in self.compiled:
            return
        with contextlib.suppress(Exception, SystemExit):
            tree = ast.parse(request["source"].encode(), request["file"])
            self.compiled[request["source"]] = compile(tree, request["file"], "exec", dont_inherit=True)
            for name in imported_by(tree, request["module"].rpartition(".")[0]):
                # The repository's own code may read the host when it is imported, so each task imports it anew.
                if not any(f"{name}.".startswith(f"{own}.") for own in request["own_utils"]):
                    with contextlib.suppress(Exception, SystemExit):
                        importlib.import_module(name)
            gc.freeze()

    def run(self, request: dict[str, Any]) -> int:
        main = types.ModuleType("__main__")
        vars(main).update(
            __file__=request["file"],
            __package__=request["module"].rpartition(".")[0],
            _module_fqn=request["module"],
            _modlib_path=self.archive,
        )
        sys.modules["__main__"] = main
        sys.argv[:] = [request["file"]]
        sys.stdin = io.TextIOWrapper(io.BytesIO(request["input"].encode()))
        try:
            source = request["source"]
            code = self.compiled.get(source) or compile(source.encode(), request["file"], "exec", dont_inherit=True)
            exec(code, vars(main))  # noqa: S102
        except SystemExit as end:
            if isinstance(end.code, int) or end.code is None:
                return end.code or 0
            print(end.code, file=sys.stderr)
            return 1
        except BaseException:  # noqa: BLE001
            traceback.print_exc()
            return 1
        return 0

    def become_task(self, request: dict[str, Any], streams: list[int], folder: str) -> NoReturn:
        status = 1
        try:
            os.setpgid(0, 0)
            for number, stream in enumerate(streams, 1):
                os.dup2(stream, number)
                os.close(stream)
            # The folder may have been made anew. One that this user cannot reach by name stays as it was inherited.
            with contextlib.suppress(OSError):
                os.chdir(folder)
            if self.archive:
                status = self.run(request)
            else:
                status = LACKS_ARCHIVE
                print("haler: no archive", file=sys.stderr)
            atexit._run_exitfuncs()
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status)


def imported_by(tree: ast.Module, package: str) -> list[str]:
    """What a module's top level imports, also within `try`."""
    names = []
    for outer in tree.body:
        for statement in outer.body if isinstance(outer, ast.Try) else [outer]:
            if isinstance(statement, ast.Import):
                names += [alias.name for alias in statement.names]
            elif isinstance(statement, ast.ImportFrom):
                base = importlib.util.resolve_name("." * statement.level + (statement.module or ""), package)
                names += [base, *(f"{base}.{alias.name}" for alias in statement.names)]
    return names


def main() -> None:
    line = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    folder = os.getcwd()
    watched = [*sys.path, *site.getsitepackages(), site.getusersitepackages()]
    state = installed_state(watched)
    modules = Modules()
    for request, streams in iter(lambda: receive(line), None):
        # What has been imported, or found missing, may not hold now. haler starts another server.
        if installed_state(watched) != state:
            return
        if request["archive"] and not modules.archive:
            modules.take_archive(request)
        if modules.archive:
            modules.prepare(request)
        task = os.fork()
        if task == 0:
            line.close()
            modules.become_task(request, streams, folder)
        # Both set the group, so that it exists whichever comes first.
        with contextlib.suppress(OSError):
            os.setpgid(task, task)
        for stream in streams:
            os.close(stream)
        line.sendall(b"%d\n" % task)
        line.sendall(b"%d\n" % os.waitpid(task, 0)[1])
