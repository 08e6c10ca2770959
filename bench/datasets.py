"""Generates the inputs of the data benchmarks. Each has a fault in its last tenth."""

import json
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path

SERVICES = ["api", "auth", "billing", "search", "worker", "gateway"]
START_SECOND = 1_798_761_600


def format_time(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(START_SECOND + second))


def generate_log(count: int) -> Iterator[str]:
    """About 100 bytes a line."""
    rng = random.Random(1)
    for index in range(count):
        user_id, duration = rng.randrange(10**6), rng.randrange(5, 900)
        messages = [
            f"INFO GET /v1/orders/{user_id} status=200 took {duration} ms "
            f"trace={rng.getrandbits(64):x}",
            f"INFO user {user_id} signed in "
            f"from 10.{duration % 256}.{user_id % 256}.{index % 256} with password",
            f"DEBUG cache hit for key session:{rng.getrandbits(48):x} after {duration} us",
            f"INFO job {index} finished on queue {rng.choice(SERVICES)} with {duration} items",
            f"WARN retrying call to {rng.choice(SERVICES)}, attempt {1 + index % 3} of 3",
            f"ERROR payment {user_id} was declined: insufficient funds",
            "ERROR write failed: no space left on device",
        ]
        message = rng.choices(messages, [40, 20, 25, 13, 1.5, 0.5, index > count * 0.9])[0]
        if index % 3_000_000 == 654_321:
            message = f"INFO checksum mismatch on block {index}"
        timestamp = f"{format_time(index // 200)}.{index % 200 * 5:03}Z"
        yield f"{timestamp} [{rng.choice(SERVICES)}] {message}\n"


def generate_table(count: int, extra_column_count: int = 0) -> Iterator[str]:
    """Metrics of six services, with eight columns and any extra ones."""
    rng = random.Random(2)
    extra_names = "".join(f",gauge_{index}" for index in range(extra_column_count))
    yield f"time,service,region,requests,errors,latency_ms,cpu_percent,memory_mb{extra_names}\n"
    for index in range(count):
        service = SERVICES[index % 6]
        load = 4 if service == "search" and index > count * 0.9 else 1
        extra = "".join(f",{rng.randrange(90, 110)}" for _ in range(extra_column_count))
        yield (
            f"{format_time(index // 6)}Z,{service},eu-{index % 3},{rng.randrange(900, 1100)},"
            f"{rng.randrange(3)},{load * rng.uniform(40, 50):.2f},"
            f"{load * rng.uniform(20, 24):.1f},{rng.randrange(500, 520)}{extra}\n"
        )


def generate_json_log(count: int, key_count: int = 20) -> Iterator[str]:
    """About 210 bytes a line, with nested fields, and one of `key_count` keys in each."""
    rng = random.Random(3)
    for index in range(count):
        service = rng.choice(SERVICES)
        is_failed = service == "billing" and index > count * 0.9
        record = {
            "time": f"{format_time(index // 200)}.{index % 200 * 5:03}Z",
            "level": "error" if is_failed else "info",
            "service": service,
            "message": "connection pool exhausted" if is_failed else f"served order {index}",
            "http": {"method": "GET", "status": 503 if is_failed else 200},
            "duration_ms": rng.randrange(5, 900),
            "trace_id": f"{rng.getrandbits(96):024x}",
            f"tag_{rng.randrange(key_count)}": rng.randrange(1000),
        }
        yield json.dumps(record, separators=(",", ":")) + "\n"


def generate_spans(count: int) -> Iterator[str]:
    yield "start_time,trace_id,span_id,parent_id,service,operation,duration_ms\n"
    for index in range(count):
        trace, depth = divmod(index, 6)
        duration = 30 - 4 * depth + trace % 3 + 400 * (trace > count / 6 * 0.9)
        parent = f"s{index - 1}" if depth else ""
        start = format_time(trace // 10)
        yield f"{start}Z,t{trace},s{index},{parent},{SERVICES[depth]},call,{duration}\n"


def generate_pods(count: int) -> Iterator[str]:
    """A Pod and a Service for each of `count` workloads."""
    items = []
    for index in range(count):
        name = "app-" + "".join(chr(ord("a") + int(digit)) for digit in str(index))
        metadata = {"name": name, "namespace": "shop", "labels": {"app": name}}
        container = {"name": name, "image": f"example/{name}", "ports": [{"containerPort": 80}]}
        state = {"running": {}} if index else {"waiting": {"reason": "ImagePullBackOff"}}
        statuses = [{"name": name, "ready": bool(index), "state": state}]
        pod = {"spec": {"containers": [container]}, "status": {"containerStatuses": statuses}}
        service = {"spec": {"selector": {"app": name}, "ports": [{"port": 80}]}}
        for kind, fields in (("Pod", pod), ("Service", service)):
            items.append({"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields})
    yield json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, indent=1)


def generate_long_lines(word_count: int) -> Iterator[str]:
    for index in range(10):
        words = " ".join(f"item{number % 977} state" for number in range(word_count // 2))
        yield f"{format_time(index)}Z ERROR cannot encode {words}\n"


def write_file(path: Path, lines: Iterator[str]) -> Path:
    """Writes `lines` to `path`, unless it exists."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".part").open("w") as file:
            file.writelines(lines)
        path.with_suffix(".part").rename(path)
    return path


def write_files(directory: Path, count: int, generate: Callable[[int], Iterator[str]]) -> Path:
    """Writes `count` copies of a file of 30 rows, each in a directory of its own."""
    lines = list(generate(30))
    for index in range(count):
        write_file(directory / f"host{index}" / "data", iter(lines))
    return directory
