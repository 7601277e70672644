"""What a plugin sees of the run: variables, files and the display, each of which is haler's."""

from __future__ import annotations

import functools
import io
import os
import sys
import tempfile
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from ansible.utils.display import Display
from haler_line import ask, trust


class HostVariables(Mapping[str, Any]):
    """Those of another host or, with no host, of the task. Each is fetched when it is first read."""

    def __init__(self, host: str | None, is_resolved: bool = False) -> None:
        self.host = host
        self.is_resolved = is_resolved
        self.found: dict[str, list[Any]] = {} if host else {"hostvars": [Hosts()], "vars": [self]}

    def __getitem__(self, name: str) -> Any:
        if name not in self.found:
            self.found[name] = ask("variable", host=self.host, name=name, is_resolved=self.is_resolved)
        if not self.found[name]:
            raise KeyError(name)
        return self.found[name][0]

    def __iter__(self) -> Iterator[str]:
        yield from ask("names", host=self.host) + ([] if self.host else ["hostvars"])

    def __len__(self) -> int:
        return len(list(iter(self)))

    def __bool__(self) -> bool:
        return True


class Hosts(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        if not ask("has_host", name=name):
            raise KeyError(name)
        return HostVariables(name)

    def __iter__(self) -> Iterator[str]:
        yield from ask("hosts")

    def __len__(self) -> int:
        return len(ask("hosts"))


def task_variables() -> ChainMap[str, Any]:
    """A plugin may change and copy them."""
    fetched: Any = HostVariables(None)
    return ChainMap({}, fetched)


class Loader(DataLoader):
    """haler reads the files, since it has the keys."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.set_basedir(folder)
        self.decrypted: dict[str, Any] = {}

    def _get_file_contents(self, file_name: str) -> tuple[bytes, bool]:
        if not os.path.isfile(self.path_dwim(file_name)):
            return super()._get_file_contents(file_name)  # type: ignore[no-any-return]
        read = ask("read", path=self.path_dwim(file_name))
        return read["content"], not read["is_secret"]

    def get_real_file(self, file_path: str, decrypt: bool = True) -> str:
        path = str(super().get_real_file(file_path, decrypt=False))
        if not decrypt or not ask("is_encrypted", path=path):
            return path
        # It has no name on the disk.
        plain = self.decrypted.setdefault(path, tempfile.TemporaryFile(dir="/dev/shm", buffering=0))  # noqa: SIM115
        os.pwrite(plain.fileno(), self._get_file_contents(path)[0], 0)
        return f"/proc/{os.getpid()}/fd/{plain.fileno()}"


@functools.cache
def reference_to(name: str) -> str:
    return trust(f"{{{{ _haler_variables[{name!r}] }}}}")


def for_templates(variables: Any) -> Any:
    """Since 2.19 a `Templar` takes plain dictionaries only. In this one, each variable is a template that fetches it."""
    if not (isinstance(variables, ChainMap) and isinstance(variables.maps[-1], HostVariables)):
        return variables
    *changed, fetched = variables.maps
    references = {name: reference_to(name) for name in fetched}
    return ChainMap(*changed, {**references, "_haler_variables": HostVariables(None, is_resolved=True)})


def let_templars_fetch() -> None:
    def converting(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *given, **named: method(
            *map(for_templates, given), **{name: for_templates(value) for name, value in named.items()}
        )

    for name in ("__init__", "copy_with_new_env", "set_temporary_context"):
        setattr(Templar, name, converting(getattr(Templar, name)))
    variables = Templar.available_variables
    Templar.available_variables = variables.setter(converting(variables.fset))


def templar_for(folder: str, variables: Mapping[str, Any]) -> Templar:
    return Templar(loader=Loader(folder), variables=variables)


def evaluate(templar: Templar, expression: str, **values: Any) -> Any:
    """Only for 2.19 and later, where many plugins work within a template alone."""
    return templar.evaluate_expression(trust(expression), local_variables=values)


class Printed(io.TextIOBase):
    """Hands each line to haler, which masks it."""

    def __init__(self, call: str) -> None:
        self.call = call
        self.unfinished = ""

    def write(self, text: str) -> int:
        lines, newline, self.unfinished = (self.unfinished + text).rpartition("\n")
        if newline:
            ask(self.call, text=lines)
        return len(text)


def redirect_output() -> None:
    sys.stdout = Printed("print")
    sys.stderr = Printed("complain")
    Display().warning = lambda msg, *_, **__: ask("warn", text=str(msg))
