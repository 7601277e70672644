"""Callback plugins. They are told of haler's events, which are masked already."""

import types
from typing import Any

from ansible import context
from ansible.executor.stats import AggregateStats
from ansible.inventory.host import Host
from ansible.playbook.play import Play
from ansible.plugins.loader import callback_loader
from haler_actions import task_of
from haler_line import ask, handles

PLUGINS: list[Any] = []
# The hosts that have a result of the running task.
started: set[str] = set()
# Callbacks match a result to its task by the task's id.
running = task_of({"name": "", "action": ""}, [])


class Result:
    """With the names from before 2.19 and since."""

    def __init__(self, host: str, values: dict[str, Any]) -> None:
        self._host = self.host = Host(host)
        self._task = self.task = running
        self._result = self.result = values
        self._task_fields = self.task_fields = {"args": {}, "name": running.name, "action": running.action}
        self.task_name = running.name
        self.exception = None
        self.warnings = self.deprecations = ()

    def is_changed(self) -> bool:
        return bool(self.result.get("changed"))

    def is_failed(self) -> bool:
        return bool(self.result.get("failed"))

    def is_skipped(self) -> bool:
        return bool(self.result.get("skipped"))

    def is_unreachable(self) -> bool:
        return bool(self.result.get("unreachable"))


def tell(method: str, *arguments: Any, **named: Any) -> None:
    for plugin in PLUGINS:
        try:
            if not plugin.disabled:
                getattr(plugin, method)(*arguments, **named)
        except Exception as error:  # noqa: BLE001
            ask("warn", text=f"the callback {plugin._load_name} failed in {method}: {error}")


@handles
def start_callbacks(enabled: list[str], found: list[str], playbook: str, flags: dict[str, Any]) -> None:
    """Of those that were only `found` in the repository, one runs unless it says that it must be enabled."""
    context.CLIARGS = type(context.CLIARGS)(flags)
    for name in dict.fromkeys(enabled + found):
        kind = callback_loader.get(name, class_only=True)
        waits = any(getattr(kind, f"CALLBACK_NEEDS_{word}", False) for word in ("ENABLED", "WHITELIST"))
        if name in enabled or not (waits or getattr(kind, "CALLBACK_TYPE", "") == "stdout"):
            plugin = callback_loader.get(name)
            plugin.set_options()
            PLUGINS.append(plugin)
    tell("v2_playbook_on_start", types.SimpleNamespace(_file_name=playbook, _basedir=playbook.rpartition("/")[0]))


@handles
def play_started(name: str) -> None:
    play = Play()
    play.name = name
    tell("v2_playbook_on_play_start", play)


@handles
def task_started(name: str, module: str, place: str, is_handler: bool) -> None:
    global running
    started.clear()
    running = task_of({"name": name, "action": module, "args": {}, "place": place}, [])
    if is_handler:
        tell("v2_playbook_on_handler_task_start", running)
    else:
        tell("v2_playbook_on_task_start", running, False)


@handles
def task_ended(
    host: str, status: str, values: dict[str, Any], tags: list[str], is_item: bool, is_ignored: bool
) -> None:
    running.tags = tags
    running.ignore_errors = is_ignored
    if host not in started:
        started.add(host)
        tell("v2_runner_on_start", Host(host), running)
    outcome = "ok" if status == "changed" else status
    if is_item and status != "unreachable":
        tell(f"v2_runner_item_on_{outcome}", Result(host, values))
    elif status == "failed":
        tell("v2_runner_on_failed", Result(host, values), ignore_errors=is_ignored)
    else:
        tell(f"v2_runner_on_{outcome}", Result(host, values))


@handles
def run_ended(hosts: dict[str, dict[str, int]]) -> None:
    stats = AggregateStats()
    for host, counts in hosts.items():
        for name, count in counts.items():
            for _ in range(count):
                stats.increment({"failed": "failures", "unreachable": "dark"}.get(name, name), host)
    tell("v2_playbook_on_stats", stats)
