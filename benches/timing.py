"""Running a command for its wall time and its peak memory."""

import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

HALER = "/usr/local/bin/haler"


@dataclass
class Sample:
    seconds: float
    megabytes: float
    output: str


@dataclass
class Contender:
    name: str
    command: list[str]
    runs: int
    environment: dict[str, str] = field(default_factory=dict)
    warm_ups: int = 1
    exit_code: int = 0

    def once(self, folder: Path, weigh: bool = False) -> Sample:
        """With `weigh`, GNU time reports the largest process: a child of this Python would inherit its peak."""
        with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("w+") as weight:
            command = ["/usr/bin/time", "-qf%M", f"-o{weight.name}", *self.command] if weigh else self.command
            environment = os.environ | self.environment
            start = time.perf_counter()
            ended = subprocess.run(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                check=False,
            )
            seconds = time.perf_counter() - start
            output.seek(0)
            sample = Sample(seconds, int(weight.read() or 0) / 1024, output.read())
        if ended.returncode != self.exit_code:
            raise SystemExit(f"{self.name} exited with {ended.returncode}:\n{sample.output[-3000:]}")
        return sample


def race(folder: Path, contenders: list[Contender]) -> None:
    """Prints each one's median beside that of the first. Their runs are interleaved, so they share the noise."""
    warmed = [[each.once(folder, weigh=True) for _ in range(each.warm_ups)][-1] for each in contenders]
    times: list[list[float]] = [[] for _ in contenders]
    rounds = min(each.runs for each in contenders)
    for _ in range(rounds):
        for each, own in zip(contenders, times):
            own.extend(each.once(folder).seconds for _ in range(each.runs // rounds))
    print(f"{'':<22}{'median':>12}{'fastest':>12}{'memory':>10}{'ratio':>10}  recap")
    for each, own, warm in zip(contenders, times, warmed):
        median = statistics.median(own)
        recap = " ".join(word for word in warm.output.split() if word.startswith(("ok=", "changed=")))
        ratio = median / statistics.median(times[0])
        print(
            f"{each.name:<22}{median * 1000:>9.1f} ms{min(own) * 1000:>9.1f} ms{warm.megabytes:>7.1f} MB{ratio:>10.2f}  {recap}"
        )


def shell(script: str, folder: Path) -> None:
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True, stdout=subprocess.DEVNULL)


def commit(folder: Path, tag: str = "v1") -> None:
    identity = "-c user.name=bench -c user.email=bench@example.test"
    shell(f"git init -q -b main; git add -A; git {identity} commit -qm {tag}; git tag {tag}", folder)


def write(folder: Path, files: dict[str, str]) -> Path:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
