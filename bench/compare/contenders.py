"""Runs one benchmark of one contender between two processes, and reads its figures."""

import functools
import itertools
import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

# Any of "gbps", "per_s", "p50_us", "p99_us" and "p999_us". A latency is half a round trip.
Figures = dict[str, float]

PATIENCE_S = 120
# TCP registers no memory, and hooking its events can add a second to each start.
UCX_OVER_TCP = {"UCX_TLS": "tcp", "UCX_NET_DEVICES": "lo", "UCX_MEM_EVENTS": "n"}
# The best found for each kind of work. With its default segments of 8 KiB, a put is far slower.
UCX_FOR_BULK = {
    "UCX_TCP_TX_SEG_SIZE": "512k",
    "UCX_TCP_RX_SEG_SIZE": "512k",
    "UCX_TCP_SNDBUF": "4m",
    "UCX_TCP_RCVBUF": "4m",
}
UCX_FOR_RATE = {"UCX_TCP_NODELAY": "n"}
# No rendezvous, and the older protocols, which are the faster here but hang a put in 1.22.
UCX_FOR_TAGGED = {"UCX_RNDV_THRESH": "inf", "UCX_PROTO_ENABLE": "n"}


class Failure(Exception):
    """A benchmark gave no figure."""


class PeerFailure(Failure):
    """Through no fault of ours, so that it is worth another try."""


def listens(port: int) -> bool:
    tables = (Path("/proc/net", name) for name in ("tcp", "tcp6"))
    rows = [row.split() for table in tables if table.exists() for row in table.open()]
    return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)


@functools.cache
def terminal() -> int:
    """For standard input. A ucx_perftest that was built with MPI takes any other for mpirun's."""
    return os.openpty()[1]


def run(command: Sequence[str], variables: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            env=os.environ | (variables or {}),
            stdin=terminal(),
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise Failure(f"{' '.join(command)} took more than {PATIENCE_S} s") from error
    if done.returncode != 0:
        raise Failure(f"{' '.join(command)} failed: {done.stdout[-400:]}{done.stderr[-400:]}")
    return done.stdout


def last_row(output: str, separator: str | None, columns: Sequence[int]) -> list[float]:
    rows = [line.split(separator) for line in output.splitlines() if line.strip()[:1].isdigit()]
    try:
        numbers = [float(rows[-1][column]) for column in columns]
    except (IndexError, ValueError) as error:
        raise Failure(f"there is no result in: {output[-400:]}") from error
    # perftest prints such figures when it is preempted while it times the CPU's clock.
    if not all(0 < number < float("inf") for number in numbers):
        raise PeerFailure(f"the result makes no sense: {output[-400:]}")
    return numbers


def ucx_release(perftest: Path) -> str:
    output = run([str(perftest.with_name("ucx_info")), "-v"])
    found = re.search(r"[Vv]ersion\W+(\d+\.\d+)", output)
    if not found:
        raise Failure(f"the ucx_info beside {perftest} names no version: {output[:400]}")
    return found[1]


def bytes_sent(report: Path) -> int:
    """By the devices that have closed, from a file that `metaroce run --report` wrote."""
    events = [json.loads(line) for line in report.read_text().splitlines()]
    closed = [event for event in events if event["event"] == "close"]
    return sum(plane["bytes_sent"] for event in closed for plane in event["planes"])


@dataclass
class Contenders:
    build: Path
    cpus: tuple[int, int]  # The client's and the server's.
    seconds: float
    ucx_perftest: Path = Path("ucx_perftest")
    ports: "itertools.count[int]" = field(default_factory=lambda: itertools.count(20000))
    rates: dict[str, float] = field(default_factory=dict)

    @property
    def metaroce(self) -> Path:
        return self.build / "bin/metaroce"

    def ours(self, arguments: str, *more: str) -> Figures:
        cpus = f"{self.cpus[0]},{self.cpus[1]}"
        common = ["-D", f"{self.seconds:f}", "--cpus", cpus, "--json", *more]
        result = json.loads(run([str(self.metaroce), *arguments.split(), *common]))
        keys = {
            "gbps": "goodput_gbps",
            "per_s": "messages_per_s",
            "p50_us": "latency_us_p50",
            "p99_us": "latency_us_p99",
            "p999_us": "latency_us_p999",
        }
        return {name: result[key] for name, key in keys.items() if result.get(key) is not None}

    def keyed(self, arguments: str) -> Figures:
        with tempfile.TemporaryDirectory() as directory:
            run([str(self.metaroce), "keygen", f"{directory}/key"])
            return self.ours(arguments, f"--set=psp_key_file={directory}/key")

    def tls(self) -> Figures:
        flags = f"-D {self.seconds:f} --cpus {self.cpus[0]},{self.cpus[1]}"
        (gbps,) = last_row(run([str(self.build / "bin/tls_stream"), *flags.split()]), None, [0])
        return {"gbps": gbps}

    def ucx(self, test: str, size: int, tuning: dict[str, str], percentile: int = 50) -> Figures:
        variables = UCX_OVER_TCP | (UCX_FOR_TAGGED if test.startswith("tag") else {}) | tuning

        def measure(count: int) -> Figures:
            return self.ucx_once(test, size, count, variables, percentile=percentile)

        # With Nagle's algorithm a run can wait 40 ms for its last ack, which must count for little.
        timed = replace(self, seconds=4 * self.seconds) if tuning == UCX_FOR_RATE else self
        return timed.for_a_while(f"{self.ucx_perftest} {test} {size} {tuning}", size, measure)

    def ucx_on_drop_in(self, test: str, size: int) -> Figures:
        """UCX's logs name a transport even when another carries the data, so the bytes decide."""

        def measure(count: int) -> Figures:
            with tempfile.NamedTemporaryFile() as report:
                under = [str(self.metaroce), "run", "--report", report.name, "--"]
                figures = self.ucx_once(test, size, count, {}, under)
                if (sent := bytes_sent(Path(report.name))) < size * count:
                    raise Failure(f"the drop-in carried {sent} of {test}'s {size * count} bytes")
            return figures

        return self.for_a_while(f"{self.ucx_perftest} {test} {size} drop-in", size, measure)

    def ucx_once(
        self,
        test: str,
        size: int,
        count: int,
        variables: dict[str, str],
        under: Sequence[str] = (),
        percentile: int = 50,
    ) -> Figures:
        port = next(self.ports)
        command = [*under, str(self.ucx_perftest), "-p", str(port)]
        flags = f"-t {test} -s {size} -n {count} -w {count // 10 + 1} -R {percentile} -f -v"
        if test.endswith("_bw") and size <= 4096:
            flags += " -O 1024"
        output = self.pair(command, [*command, "127.0.0.1", *flags.split()], port, variables)
        if test.endswith("_lat"):
            typical_us, mean_us = last_row(output, ",", [1, 3])
            return {f"p{percentile}_us": typical_us, "per_s": 1e6 / mean_us / 2}
        (mean_us,) = last_row(output, ",", [3])
        return {"gbps": 8e-3 * size / mean_us, "per_s": 1e6 / mean_us}

    def libfabric(self, provider: str, size: int) -> Figures:
        """Its one benchmark is a ping-pong, which gives only the mean time."""

        def measure(count: int) -> Figures:
            port = next(self.ports)
            command = ["fi_pingpong", "-p", provider, *f"-e rdm -S {size} -I {count}".split()]
            client = [*command, "-P", str(port), "127.0.0.1"]
            (mean_us,) = last_row(self.pair([*command, "-B", str(port)], client, port), None, [6])
            return {"gbps": 8e-3 * size / mean_us, "per_s": 1e6 / mean_us / 2, "p50_us": mean_us}

        return self.for_a_while(f"{provider} {size}", size, measure)

    def perftest(self, program: str, size: int) -> Figures:
        def measure(count: int) -> Figures:
            port = next(self.ports)
            flags = f"-F -m 4096 -s {size} -n {count} -p {port}"
            if program.endswith("_bw"):
                flags += " --report_gbits --noPeak"
            command = [str(self.metaroce), "run", "--", program, *flags.split()]
            output = self.pair(command, [*command, "127.0.0.1"], port)
            if program.endswith("_bw"):
                (gbps,) = last_row(output, None, [3])
                return {"gbps": gbps, "per_s": gbps * 1e9 / 8 / size}
            p50_us, mean_us, p99_us, p999_us = last_row(output, None, [4, 5, 7, 8])
            latencies = {"p50_us": p50_us, "p99_us": p99_us, "p999_us": p999_us}
            return latencies | {"per_s": 1e6 / mean_us / 2}

        return self.for_a_while(f"{program} {size}", size, measure)

    def for_a_while(self, key: str, size: int, measure: Callable[[int], Figures]) -> Figures:
        """These programs take a count, so the best rate so far says how many fill the time.

        Connecting counts in a short run, and so the first estimates are too low.
        """
        count = max(5, min(1000, (8 << 20) // size))
        while True:
            known = key in self.rates
            if known:
                count = max(5, round(self.rates[key] * self.seconds))
            figures = measure(count)
            self.rates[key] = max(self.rates.get(key, 0), figures["per_s"])
            if known and count >= self.rates[key] * self.seconds / 1.5:
                return figures

    def pair(
        self,
        server: list[str],
        client: list[str],
        port: int,
        variables: dict[str, str] | None = None,
    ) -> str:
        with subprocess.Popen(
            ["taskset", "-c", str(self.cpus[1]), *server],
            env=os.environ | (variables or {}),
            stdin=terminal(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                deadline = time.monotonic() + PATIENCE_S
                while process.poll() is None and not listens(port) and time.monotonic() < deadline:
                    time.sleep(0.005)
                return run(["taskset", "-c", str(self.cpus[0]), *client], variables)
            except Failure as error:
                if client[0] == str(self.metaroce):
                    raise
                raise PeerFailure(error) from error
            finally:
                process.terminate()
