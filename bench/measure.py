"""Runs a whole process, and reports its wall time, CPU time and peak memory."""

import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
SKITTER = [sys.executable, str(HERE.parent / "main.py")]
# A child's peak memory starts at its parent's, so a small process does the measuring.
LAUNCHER = """
import os, signal, sys, time
started = time.perf_counter()
child = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ)
signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
signal.alarm(900)
_, status, used = os.wait4(child, 0)
figures = time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
print(os.waitstatus_to_exitcode(status), *figures, file=open(sys.argv[1], "w"), flush=True)
"""


@dataclass
class Run:
    wall: float
    cpu: float  # of the process and its children
    megabytes: float  # of the largest one process
    items: int = 0
    digest: int = 0  # of the items, in any order
    printed: str = ""


def peers_python():
    """The peers live in an environment of their own, which is made on first use."""
    environment = HERE / ".peers"
    python, stamp = environment / "bin" / "python", environment / "peers.txt"
    wanted = (HERE / "peers.txt").read_text()
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", HERE / "peers.txt"], check=True)
        stamp.write_text(wanted)
    return str(python)


def measure(command, env=None, cwd=None, statuses=(0,)):
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        cwd = cwd or scratch
        report = Path(scratch, ".usage")
        launch = [sys.executable, "-S", "-c", LAUNCHER, report, *command]
        subprocess.run(
            list(map(str, launch)),
            cwd=cwd,
            env=os.environ | (env or {}),
            stdout=log,
            stderr=log,
            check=True,
        )
        status, *usage = map(float, report.read_text().split())
        run = Run(*usage)
        log.seek(max(log.seek(0, os.SEEK_END) - 3000, 0))
        run.printed = log.read().decode(errors="replace")
        if status not in statuses:
            raise SystemExit(f"{command} ended with {status:g}:\n{run.printed}")
        if (output := Path(cwd, "items.jsonl")).exists():
            with output.open("rb") as lines:
                for line in lines:
                    plain = json.dumps(json.loads(line), sort_keys=True).encode()
                    run.digest += int.from_bytes(hashlib.sha256(plain).digest())
                    run.items += 1
        return run


def compare(title, contenders, runs, rivals):
    """Run the contenders in turn, and print each one's medians beside the fastest rival's."""
    results = {name: [] for name in contenders}
    for _ in range(runs):
        for name, start in contenders.items():
            results[name].append(start())
    outputs = {name: {(run.items, run.digest) for run in done} for name, done in results.items()}
    if len(set().union(*outputs.values()) - {(0, 0)}) != 1 or any(
        (0, 0) in found for name, found in outputs.items() if name != "wget -r"
    ):
        counts = {name: [count for count, _ in found] for name, found in outputs.items()}
        raise SystemExit(f"{title}: the contenders gave different items: {counts}")
    medians = {
        name: [
            statistics.median(getattr(run, f) for run in done) for f in ("wall", "cpu", "megabytes")
        ]
        for name, done in results.items()
    }
    best = min(
        (name for name in medians if name in rivals), key=medians.get, default=next(iter(medians))
    )
    print(f"\n### {title} ({max(max(outputs.values(), key=max))[0]:,} items)\n")
    print(f"| Contender | Wall s | CPU s | Peak MB | Wall, CPU and memory ratios to {best} |")
    print("| --- | --: | --: | --: | --- |")
    for name, (wall, cpu, megabytes) in medians.items():
        ratios = ", ".join(
            f"{b / m:.2f}x" for b, m in zip(medians[best], medians[name], strict=True)
        )
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {megabytes:.0f} | {ratios} |", flush=True)
