"""The line to haler. Either end calls the other, and may be called back while it waits. `wire.rs` has the format."""

import datetime
import importlib
import json
import math
import os
import select
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import ansible.template
import jinja2
from ansible.errors import AnsibleError, AnsibleUndefinedVariable

# Since 2.19 a text is data unless it is marked as trusted. Before, it was a template unless it was marked as unsafe.
MARKS_TRUST = hasattr(ansible.template, "trust_as_template")
if not MARKS_TRUST:
    from ansible.utils.unsafe_proxy import wrap_var

trust: Callable[[str], str] = ansible.template.trust_as_template if MARKS_TRUST else str

HANDLERS: dict[str, Callable[..., Any]] = {}
DECODERS: dict[str, Callable[[Any], Any]] = {
    "trusted": trust,
    "data": str if MARKS_TRUST else wrap_var,
    "bytes": bytes.fromhex,
    "integer": int,
    "float": float,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "seconds": lambda seconds: datetime.timedelta(seconds=seconds),
    "pairs": lambda pairs: {tuple(key) if isinstance(key, list) else key: item for key, item in pairs},
}
DECODER = json.JSONDecoder(object_hook=lambda found: DECODERS[found["$"]](found["v"]) if "$" in found else found)
ENCODER = json.JSONEncoder(check_circular=False)

incoming = os.fdopen(os.dup(0), "rb")
outgoing = os.dup(0)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
own_process = os.getpid()
own_folder = os.getcwd()
own_environment = dict(os.environb)
readiness = select.poll()
readiness.register(outgoing, select.POLLIN)


def handles(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets haler call the function by its name."""
    HANDLERS[function.__name__] = function
    return function


def tagged(kind: str, content: Any) -> dict[str, Any]:
    return {"$": kind, "v": content}


def encode_text(text: str, is_loaded: bool) -> Any:
    try:
        text.encode()
    except UnicodeEncodeError:
        return tagged("bytes", text.encode(errors="surrogateescape").hex())
    if MARKS_TRUST:
        is_trusted = type(text) is not str and ansible.template.is_trusted_as_template(text)
    else:
        is_trusted = is_loaded and not hasattr(text, "__UNSAFE__")
    return tagged("trusted", text) if is_trusted else text


def encode(value: Any, is_loaded: bool = False) -> Any:
    """`is_loaded` says that a plugin has read the value from the repository, so that it may hold templates."""
    if isinstance(value, str):
        return encode_text(value, is_loaded)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return value if abs(value) < 2**63 else tagged("integer", str(value))
    if isinstance(value, float):
        return value if math.isfinite(value) else tagged("float", str(value))
    if isinstance(value, (bytes, bytearray)):
        return tagged("bytes", value.hex())
    if isinstance(value, datetime.date):
        return tagged("datetime" if isinstance(value, datetime.datetime) else "date", value.isoformat())
    if isinstance(value, datetime.timedelta):
        return tagged("seconds", value.total_seconds())
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key != "$" for key in value):
            return {key: encode(item, is_loaded) for key, item in value.items()}
        return tagged("pairs", [[encode(key), encode(item, is_loaded)] for key, item in value.items()])
    if isinstance(value, jinja2.Undefined):
        raise AnsibleUndefinedVariable("the plugin gave an undefined value")
    if isinstance(value, Iterable) and not hasattr(value, "splitlines"):
        return [encode(item, is_loaded) for item in value]
    return str(value)


class Loaded:
    """A handler's answer that was read from the repository."""

    def __init__(self, value: Any) -> None:
        self.value = value


def send(message: dict[str, Any]) -> None:
    unsent = memoryview(ENCODER.encode(message).encode() + b"\n")
    while unsent:
        unsent = unsent[os.write(outgoing, unsent) :]


def reset_surroundings() -> None:
    """In Ansible each task has a process of its own, so a plugin may leave these changed."""
    os.chdir(own_folder)
    if os.environb != own_environment:
        os.environb.clear()
        os.environb.update(own_environment)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    try:
        call = request.pop("call")
        if call not in HANDLERS:
            # These import much that a filter does not need.
            importlib.import_module("haler_callbacks")
        value = HANDLERS[call](**request)
        return {"value": encode(value.value, True) if isinstance(value, Loaded) else encode(value)}
    except (Exception, SystemExit) as error:  # noqa: BLE001
        is_undefined = isinstance(error, (AnsibleUndefinedVariable, jinja2.UndefinedError))
        text = str(error) if isinstance(error, AnsibleError) or type(error) is Exception else f"{type(error).__name__}: {error}"
        return {"error": text.encode(errors="replace").decode(), "undefined": is_undefined}


def receive() -> bytes:
    # In a loop the next call comes sooner than a sleeping process wakes.
    for _ in range(200):
        if readiness.poll(0):
            break
        os.sched_yield()
    return incoming.readline()


def serve(is_outermost: bool = False) -> Any:
    """Answers haler's calls, until haler answers one of ours."""
    last_plugin = None
    for text in iter(receive, b""):
        message = DECODER.raw_decode(text.decode())[0]
        if "call" in message:
            # A filter in a loop is spared the cost.
            if is_outermost and (message["call"] != "apply" or message["name"] != last_plugin):
                reset_surroundings()
            last_plugin = message.get("name")
            send(answer(message))
        elif "error" in message:
            raise (AnsibleUndefinedVariable if message["undefined"] else AnsibleError)(message["error"])
        else:
            return message["value"]
    os._exit(0)


def ask(call: str, **arguments: Any) -> Any:
    if os.getpid() != own_process:
        raise AnsibleError("a process that a plugin has forked cannot reach haler")
    send({"call": call, **encode(arguments)})
    return serve()
