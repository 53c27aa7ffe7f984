"""Time and peak memory of a command, and the time of a call."""

import os
import subprocess
import sys
import time
from pathlib import Path

STRIATE = Path(sys.executable).with_name("striate")


def command(*arguments):
    """Wall seconds, CPU seconds and peak megabytes. Linux only."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [str(part) for part in arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    said = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(said.decode())
    wall_s, cpu_s = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return {"wall_s": round(wall_s, 2), "cpu_s": round(cpu_s, 2), "peak_mb": usage.ru_maxrss // 1024}


def call(function, *arguments, **options):
    """The function's result, and its wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, {
        "wall_s": round(time.perf_counter() - wall, 3),
        "cpu_s": round(time.process_time() - cpu, 3),
    }
