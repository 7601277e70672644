"""The differences that the docs list. Each function names the one that explains a case, or gives an empty text."""

import errno
import re
from pathlib import PurePath
from typing import Any

LINKS = ("link", "broken", "to-folder")
EDITORS = ("lineinfile", "blockinfile", "replace", "ini_file")


def in_template(case: str, expected: str, got: str) -> str:
    if "'ansible.builtin.from_yaml' failed: a string or stream" in expected and not got.startswith("fails"):
        return "from_yaml takes the text of tojson"
    if "'ansible.builtin.path_join' failed: join() missing" in expected:
        return "path_join takes an empty list"
    if "No filter named" in expected and case.endswith(".j2") and not got.startswith("fails"):
        return "an unknown filter fails only when it is reached"
    if re.sub(r"\d\d:\d\d:\d\d", "", expected) == re.sub(r"\d\d:\d\d:\d\d", "", got):
        return "it holds a time or a random value"
    if "Markup" in expected and "Markup" not in case:
        return "repr shows markup as text"
    if "&id00" in expected and not got.startswith("fails"):
        return "to_yaml writes a repeated value out in full"
    if "groupby" in case and "cannot represent an object" in expected and not got.startswith("fails"):
        return "to_yaml takes a group of groupby"
    is_set = re.search("union|intersect|difference", case)
    if is_set and re.search(r"\d{19}", got) and sorted(expected) == sorted(got):
        return "a set with an integer beyond 64 bits keeps its order"
    if " in " in case and expected in ("[false]", "[true]") and "sequence was empty" in got:
        return "an undefined value is not sought in an empty list"
    if "ExceptionMarker" in expected and got.startswith("fails"):
        return "type_debug of an error is that error"
    if "sequence was empty" in expected and got == "[[]]":
        return "an undefined entry that a filter never looks at does no harm"
    if re.search(r"shuffle\(seed=(\(|'')", case) and not got.startswith("fails") and sorted(expected) == sorted(got):
        return "an empty seed is a seed"
    return ""


def in_task(module: str, arguments: dict[str, Any], content: str, expected: dict[str, Any], got: dict[str, Any]) -> str:
    target = PurePath(arguments.get("path") or arguments.get("dest") or "")
    source = PurePath(arguments.get("src") or "")
    sets_attributes = bool({"owner", "group", "mode"} & arguments.keys())
    message = str(expected.get("msg"))
    both_fail = expected.get("failed") and got.get("failed")
    is_hard = arguments.get("state") == "hard"
    reasons = {
        "Ansible's module crashes": "Module result deserialization failed" in message,
        "a program need not read its input": "stdin" in arguments and expected.get("rc") == errno.EPIPE,
        "a failed task changes nothing": both_fail and "cmd" not in expected,
        "an edit through a link sets the attributes of the file": module in EDITORS
        and target.name == "link"
        and sets_attributes,
        "ini_file removes no section that is not named": module == "ini_file"
        and arguments.get("state") == "absent"
        and not {"section", "option"} & arguments.keys(),
        "apt purges only the version that is named": module == "apt"
        and arguments.get("purge")
        and "=" in arguments["name"]
        and arguments["state"] == "absent",
        "a removal makes no folder": module in EDITORS and target.name == "below" and not got.get("changed"),
        "ini_file leaves comments alone": module == "ini_file"
        and content.count(f"{arguments.get('option')}") > 1
        and arguments.get("option") in ("old", "size"),
        "a link that is copied onto itself stays": module == "copy" and source == target and target.name == "link",
        "a copy leaves its source alone": module == "copy" and source.name == "link" and sets_attributes,
        "a file that a remote copy replaces keeps its mode": arguments.get("remote_src")
        and "inner" in (source.name, target.name)
        and expected.get("mode") != got.get("mode"),
        "a link to a folder is a folder": module in ("copy", "template") and target.name == "to-folder",
        "a broken link is there": target.name == "broken" and (module == "file" or arguments.get("force") is False),
        "stat gives the media type of what it describes": module == "stat"
        and target.name in LINKS
        and expected["stat"].get("mimetype") != got["stat"].get("mimetype"),
        "a link in a circle has no attributes": "Too many symbolic links" in str(got.get("msg")),
        "a hard link to itself is no change": is_hard and source in (target, target / source.name),
        "a hard link neither replaces nor names a symbolic link unasked": is_hard
        and (target.name in LINKS or source.name in LINKS),
        "apt takes a range to remove, and an unknown name to upgrade only": module in ("apt", "package")
        and expected.get("failed")
        and (arguments.get("only_upgrade") or ">=" in arguments["name"] and arguments["state"] == "absent"),
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def in_check_mode(module: str, arguments: dict[str, Any], expected: dict[str, Any], got: dict[str, Any]) -> str:
    if any(words in str(expected.get("msg")) for words in ("does not exist", "Not a directory")) and got.get("changed"):
        return "an earlier task may make what is missing"
    if module == "file" and arguments.get("state") == got.get("state") != expected.get("state"):
        return "file returns the state that it predicts"
    if module == "ini_file" and got.get("changed") and {"owner", "group", "mode"} & arguments.keys():
        return "ini_file predicts a change of attributes"
    return ""
