"""Times search beside ripgrep, on a generated log of 1 GB: sources.py DIRECTORY"""

import statistics
import subprocess
import sys
from pathlib import Path

from datasets import generate_log, write_file
from job import ROOT
from process import measure_command

PATTERNS = ["no space left", r"(?i)checksum \w+ on block \d+", r"took \d{5} ms|mismatch"]
TRIAL_COUNT = 5


def main(directory: Path) -> None:
    path = write_file(directory / "app.log", generate_log(10_000_000))
    build = ["cargo", "build", "--release", "-p", "blackboard-sources", "--example", "search"]
    subprocess.run(build, check=True, cwd=ROOT)
    for pattern in PATTERNS:
        command = [str(ROOT / "target/release/examples/search"), pattern, str(path)]
        total = measure_command(*command, trial_count=TRIAL_COUNT)
        peer = measure_command("rg", "-nS", pattern, path, trial_count=TRIAL_COUNT)
        outputs = [subprocess.check_output(command) for _ in range(TRIAL_COUNT)]
        seconds = statistics.median(float(output.split()[-1]) for output in outputs)
        print(f"| `{pattern}` | {seconds:.2f} | {total.seconds:.2f} | {peer.seconds:.2f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
