"""usage: cost.py REPEATS COMMAND...   Prints the command's least CPU and wall time, and its peak memory, as JSON.

This is a process of its own because Linux counts a parent's memory into the peak of each child.
"""

import json
import os
import sys
import time


def main() -> None:
    cpu, wall, peak_kib = [], [], 0
    for _ in range(int(sys.argv[1])):
        start = time.monotonic()
        _, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
        if status:
            sys.exit(1)
        wall.append(time.monotonic() - start)
        cpu.append(usage.ru_utime + usage.ru_stime)
        peak_kib = max(peak_kib, usage.ru_maxrss)
    print(json.dumps({"ms": 1000 * min(cpu), "wall_ms": 1000 * min(wall), "mb": peak_kib * 1024 / 1e6}))


if __name__ == "__main__":
    main()
