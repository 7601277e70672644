"""An Ansible callback that writes task results in the form of `haler --events`."""

import json
import os
from typing import Any

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "results_callback"
    CALLBACK_NEEDS_ENABLED = False

    def write(self, result: Any, status: str) -> None:
        file, _, line = (result.task.get_path() or ":0").rpartition(":")
        event = {
            "event": "result",
            "host": result.host.name,
            "module": str(result.task.resolved_action or result.task.action),
            "file": file,
            "line": int(line),
            "status": status,
            "msg": str(result.result.get("msg", ""))[:300],
            "values": result.result,
        }
        with open(os.environ["COMPARE_EVENTS"], "a") as events:
            print(json.dumps(event, default=str), file=events)

    def v2_runner_on_ok(self, result: Any) -> None:
        self.write(result, "changed" if result.is_changed() else "ok")

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self.write(result, "failed")

    def v2_runner_on_skipped(self, result: Any) -> None:
        self.write(result, "skipped")

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.write(result, "unreachable")
