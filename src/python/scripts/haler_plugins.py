"""The process in which the repository's and the collections' plugins run: filters, tests, lookups, variables, inventories."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jinja2
from ansible.errors import AnsibleError
from ansible.inventory.group import Group
from ansible.inventory.host import Host
from ansible.plugins import loader
from haler_line import MARKS_TRUST, Loaded, ask, handles, serve
from haler_scope import Loader, evaluate, let_templars_fetch, redirect_output, task_variables, templar_for


def plugin(kind: str, name: str, **arguments: Any) -> Any:
    found = getattr(loader, f"{kind}_loader").get(name, **arguments)
    if found is None:
        raise AnsibleError(f"ansible-core finds no {kind} plugin of this name")
    return found


@functools.cache
def function_of(kind: str, name: str) -> Callable[..., Any]:
    return plugin(kind, name).j2_function  # type: ignore[no-any-return]


@handles
def add_folders(folders: list[tuple[str, str]]) -> None:
    for kind, folder in folders:
        getattr(loader, f"{kind}_loader").add_directory(folder)


@handles
def apply(kind: str, name: str, positional: list[Any], named: dict[str, Any]) -> Any:
    """A filter or a test. Its input is the first of `positional`."""
    function = function_of(kind, name)
    if not hasattr(function, "jinja_pass_arg") and not name.startswith("ansible._"):
        try:
            return function(*positional, **named)
        except ReferenceError:
            # It has used a part of ansible-core that only works within a template.
            if not MARKS_TRUST:
                raise
    variables = task_variables()
    templar = templar_for(ask("folder"), variables)
    if MARKS_TRUST:
        expression = f"_input {'|' if kind == 'filter' else 'is'} {name}(*_positional, **_named)"
        return evaluate(templar, expression, _input=positional[0], _positional=positional[1:], _named=named)
    environment = templar.environment
    context = jinja2.runtime.Context(environment, variables, None, {})
    call = environment.call_filter if kind == "filter" else environment.call_test
    return call(name, positional[0], positional[1:], named, context)


@handles
def lookup(name: str, terms: list[Any], options: dict[str, Any]) -> Any:
    variables = task_variables()
    templar = templar_for(ask("folder"), variables)
    found = plugin("lookup", name, loader=templar._loader, templar=templar)

    def run() -> Any:
        return found.run(terms, variables=variables, **options)

    return evaluate(templar, "_run()", _run=run) if MARKS_TRUST else run()


@handles
def variables(name: str, is_enabled: bool, folder: str, host: dict[str, Any], groups: list[str] | None) -> Loaded:
    """For these `groups` of the host, or else for the host itself."""
    found = plugin("vars", name)
    if not is_enabled and (getattr(found, "REQUIRES_ENABLED", False) or getattr(found, "REQUIRES_WHITELIST", False)):
        return Loaded({})
    own = Host(host["name"])
    own.vars.update(host["vars"])
    own_groups = {}
    for described in host["groups"]:
        own_groups[described["name"]] = group = Group(described["name"])
        group.vars.update(described["vars"] or {})
        for member in described["hosts"]:
            group.add_host(own if member == own.name else Host(member))
    entities = [own] if groups is None else [own_groups[name] for name in groups]
    return Loaded(found.get_vars(Loader(folder), folder, entities))


@handles
def inventory(path: str, folder: str) -> Loaded:
    """In the form that an inventory script prints."""
    from ansible.inventory.manager import InventoryManager

    read = InventoryManager(loader=Loader(folder), sources=[path])
    listing: dict[str, Any] = {
        name: {
            "hosts": [host.name for host in group.hosts],
            "children": [child.name for child in group.child_groups],
            "vars": group.vars,
        }
        for name, group in read.groups.items()
    }
    return Loaded({**listing, "_meta": {"hostvars": {name: host.vars for name, host in read.hosts.items()}}})


def main() -> None:
    redirect_output()
    if MARKS_TRUST:
        let_templars_fetch()
    # Before 2.15, importing it was enough.
    if hasattr(loader, "init_plugin_loader"):
        loader.init_plugin_loader()
    serve(is_outermost=True)
