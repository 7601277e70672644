"""Action plugins. Whatever one does to its host is asked of haler."""

from __future__ import annotations

import os
import types
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleActionSkip, AnsibleError
from ansible.playbook.play_context import PlayContext
from ansible.playbook.task import Task
from ansible.plugins import loader
from ansible.plugins.action import ActionBase
from haler_line import ask, handles
from haler_scope import task_variables, templar_for


def as_a_task_would_write(name: str, arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Ansible's own actions give some modules private arguments, and `copy` a source that is on the host."""
    short = name.removeprefix("ansible.legacy.").removeprefix("ansible.builtin.")
    if short == "command" and arguments.pop("_uses_shell", False):
        return "ansible.builtin.shell", arguments
    if short == "stat":
        arguments.pop("get_size", None)
    if short in ("copy", "file"):
        own_name = arguments.pop("_original_basename", None)
        place = "dest" if "dest" in arguments else "path"
        if own_name and (arguments[place].endswith("/") or ask("is_folder", path=arguments[place])):
            arguments[place] = os.path.join(arguments[place], own_name)
        if short == "copy" and arguments.get("src"):
            arguments["remote_src"] = True
    return name, arguments


def execute_module(
    self: Any, module_name: str | None = None, module_args: dict[str, Any] | None = None, *_: Any, **__: Any
) -> Any:
    given = dict(self._task.args if module_args is None else module_args)
    name, arguments = as_a_task_would_write(module_name or self._task.action, given)
    # `synchronize` changes its connection, to run its module on the controller.
    is_local = not hasattr(self._connection, "reaches_target")
    environment: dict[str, Any] = {}
    for part in self._task.environment or []:
        environment.update(part)
    check = bool(self._task.check_mode)
    return ask("module", name=name, arguments=arguments, check=check, environment=environment, on_controller=is_local)


def execute_command(self: Any, cmd: str, sudoable: bool = True, in_data: Any = None, **options: Any) -> Any:
    ran = ask("shell", line=cmd, input=in_data, folder=options.get("chdir"), shell=options.get("executable"))
    said = {name: ran[name].decode(errors="surrogateescape") for name in ("stdout", "stderr")}
    return {"rc": ran["rc"], **said, **{f"{name}_lines": text.splitlines() for name, text in said.items()}}


def make_temporary_folder(self: Any, remote_user: str | None = None) -> str:
    self._connection._shell.tmpdir = folder = f"{ask('scratch')}/"
    return folder


def connect(transport: str, context: PlayContext) -> Any:
    def exec_command(cmd: str, in_data: Any = None, sudoable: bool = True) -> tuple[int, bytes, bytes]:
        ran = ask("shell", line=cmd, input=in_data)
        return ran["rc"], ran["stdout"], ran["stderr"]

    def put_file(in_path: str, out_path: str) -> None:
        ask("put", source=os.path.abspath(os.fsdecode(in_path)), path=os.fsdecode(out_path))

    def fetch_file(in_path: str, out_path: str) -> None:
        ask("fetch", source=os.fsdecode(in_path), path=os.path.abspath(os.fsdecode(out_path)))

    connection = loader.connection_loader.get(transport, context, None)
    connection._shell.set_options()
    vars(connection).update(reaches_target=True, exec_command=exec_command, put_file=put_file, fetch_file=fetch_file)
    return connection


class HalerTask(Task):
    places: list[str]

    def get_search_path(self) -> list[str]:
        return self.places

    def get_name(self, include_role_fqcn: bool = True) -> str:
        return str(self.name)

    def get_path(self) -> str:
        return str(getattr(self, "place", ""))

    def copy(self, *_: Any, **__: Any) -> HalerTask:
        twin = HalerTask()
        twin.__dict__.update(self.__dict__)
        twin.args = dict(self.args)
        return twin


def task_of(keywords: dict[str, Any], places: list[str], role: dict[str, str] | None = None) -> HalerTask:
    task = HalerTask()
    for name, value in keywords.items():
        setattr(task, name, value)
    task.places = places
    task._resolved_action = task.action
    # No keyword is left to inherit.
    task._squashed = True
    if role:
        task._role = types.SimpleNamespace(
            _role_path=role["path"], _role_name=role["name"], get_name=lambda **_: role["name"]
        )
    return task


@handles
def action(
    name: str, keywords: dict[str, Any], places: list[str], role: dict[str, str] | None, folder: str, target: dict[str, Any]
) -> Any:
    # On the class, so that it holds for the actions that this one calls too.
    ActionBase._execute_module = execute_module
    ActionBase._low_level_execute_command = execute_command
    ActionBase._make_tmp_path = make_temporary_folder
    ActionBase._remove_tmp_path = lambda *_, **__: None
    ActionBase._fixup_perms2 = lambda self, paths, *_, **__: paths

    task = task_of(keywords, places, role)
    context = PlayContext()
    for field, value in {**target, "check_mode": task.check_mode, "diff": task.diff, "no_log": task.no_log}.items():
        setattr(context, field, value)
    variables = task_variables()
    templar = templar_for(folder, variables)
    plugin = loader.action_loader.get(
        name,
        task=task,
        connection=connect(context.connection, context),
        play_context=context,
        loader=templar._loader,
        templar=templar,
        shared_loader_obj=loader,
    )
    if plugin is None:
        raise AnsibleError("ansible-core cannot load it")
    try:
        return plugin.run(task_vars=variables)
    except AnsibleActionSkip as skip:
        return {**getattr(skip, "result", {}), "skipped": True, "msg": skip.message}
    except AnsibleActionFail as failure:
        return {**getattr(failure, "result", {}), "failed": True, "msg": failure.message}
    finally:
        plugin.cleanup(force=True)
