"""Fails if imports form a cycle among a crate's directories, or a directory has too many files.

Each file at a crate's root counts as a directory. Cycles among only such files are allowed.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

MAX_FILE_COUNT = 16
CRATES = Path(__file__).parents[1] / "crates"


def list_imported_names(text: str) -> Iterator[str]:
    """Yields the first segment of each path that starts at the crate's root."""
    for match in re.finditer(r"\bcrate::(?:(\w+)|\{([^;]*)\};)", re.sub(r"//.*", "", text)):
        yield from [match[1]] if match[1] else re.findall(r"\w+", match[2])


def build_import_graph(root: Path) -> dict[str, set[str]]:
    graph: dict[str, set[str]] = {path.stem: set() for path in root.iterdir()}
    modules_by_name = {name: name for name in graph}
    for module, names in re.findall(
        r"use (?:self::|crate::)?(\w+)::([^;]*);", (root / "lib.rs").read_text()
    ):
        if module in graph:
            modules_by_name = dict.fromkeys(re.findall(r"\w+", names), module) | modules_by_name
    for path in root.rglob("*.rs"):
        module = Path(path.relative_to(root).parts[0]).stem
        names = list_imported_names(path.read_text())
        graph[module] |= {modules_by_name[name] for name in names if name in modules_by_name} - {
            module
        }
    return graph


def find_cycle(graph: dict[str, set[str]], start: str) -> list[str] | None:
    paths, visited = [[start]], set[str]()
    for path in paths:
        if start in graph[path[-1]]:
            return [*path, start]
        paths += [[*path, module] for module in sorted(graph[path[-1]] - visited)]
        visited |= graph[path[-1]]
    return None


def list_violations(root: Path) -> Iterator[str]:
    graph = build_import_graph(root)
    for directory in sorted(path for path in root.iterdir() if path.is_dir()):
        if cycle := find_cycle(graph, directory.name):
            yield f"import cycle: {' -> '.join(cycle)}"
    for directory in {path.parent for path in root.rglob("*.rs")}:
        file_count = len(list(directory.glob("*.rs")))
        if file_count > MAX_FILE_COUNT and directory.name != "commands":
            yield f"{directory.name} has {file_count} files; the limit is {MAX_FILE_COUNT}"


if __name__ == "__main__":
    roots = sorted(path.parent for path in CRATES.glob("*/src/lib.rs"))
    violations = [f"{root.parent.name}: {text}" for root in roots for text in list_violations(root)]
    sys.exit("\n".join(violations) or None)
