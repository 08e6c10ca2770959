"""Scores `blackboard diagnose`, with no model, on labelled incidents or failed builds.

Usage: diagnosis.py CASES.jsonl [--disguise]

Incidents are in the format that `blackboard eval` reads. A failed build has `sources` and
`evidence_lines`, the ranges of lines that explain it. With --disguise, the incidents are first
copied with every component renamed, and with random file names in one directory.
"""

import json
import random
import re
import string
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from process import BINARY

# A substitution cipher preserves string length, and so column alignment.
CIPHER = str.maketrans(string.ascii_lowercase, "ecdfighjoklmnpuqrstvawxzby")
Case = dict[str, Any]


def run_command(*arguments: str | Path) -> str:
    result = subprocess.run([BINARY, *arguments], capture_output=True, text=True)
    assert result.returncode in (0, 3), result.stderr
    return result.stdout


def disguise_cases(cases: list[Case], directory: Path, output_directory: Path) -> list[Case]:
    log_names = {path.stem for path in directory.rglob("*.log")}
    names = sorted({case["component"] for case in cases} | log_names, key=len, reverse=True)
    name_pattern = re.compile(f"(?<![a-z])(?:{'|'.join(map(re.escape, names))})(?![a-z])")

    def rename_components(text: str) -> str:
        return name_pattern.sub(lambda match: match[0].translate(CIPHER), text)

    generator = random.Random(1)
    for case in cases:
        [source] = case["sources"]
        (output_directory / source).mkdir()
        for path in sorted(path for path in (directory / source).rglob("*") if path.is_file()):
            text = rename_components(path.read_text(errors="replace"))
            (output_directory / source / f"{generator.getrandbits(32)}.txt").write_text(text)
    return [{**case, "component": rename_components(case["component"])} for case in cases]


def score_incidents(cases_path: Path) -> None:
    print(run_command("eval", cases_path, "--model", "none", "--no-store", "--quiet"))


def score_builds(cases: list[Case], directory: Path) -> None:
    shown_count = evidence_count = quoted_count = 0
    for case in cases:
        path = directory / case["sources"][0]
        lines = path.read_bytes().split(b"\n")
        ranges = (range(first, last + 1) for first, last in case["evidence_lines"])
        # A line that has only a timestamp holds no evidence.
        evidence = {
            line_number
            for numbers in ranges
            for line_number in numbers
            if len(lines[line_number - 1].split()) > 1
        }
        overview = run_command("overview", path, "--tokens", "2000")
        shown_count += len(evidence & set(map(int, re.findall(r"(?m)^(\d+)[ :]", overview))))
        evidence_count += len(evidence)
        board = json.loads(run_command("diagnose", path, "--no-store", "--json"))["board"]
        quoted = {cite["line"] for entry in board for cite in entry.get("cites", [])}
        quoted_count += bool(evidence & quoted)
    print(f"The overview holds {shown_count} of {evidence_count} evidence lines.")
    print(f"The diagnosis quotes one in {quoted_count} of {len(cases)} logs.")


def main(cases_path: Path, is_disguised: bool) -> None:
    cases = [json.loads(line) for line in cases_path.read_text().splitlines()]
    if "evidence_lines" in cases[0]:
        score_builds(cases, cases_path.parent)
    elif is_disguised:
        with tempfile.TemporaryDirectory() as temp_directory:
            disguised = disguise_cases(cases, cases_path.parent, Path(temp_directory))
            Path(temp_directory, "cases.jsonl").write_text("\n".join(map(json.dumps, disguised)))
            score_incidents(Path(temp_directory, "cases.jsonl"))
    else:
        score_incidents(cases_path)


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--disguise" in sys.argv[2:])
