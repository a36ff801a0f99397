"""Completion time over emulated slow links, beside an upload of SZ3's output.

Our time is the wall-clock time of `Link.send` on an open connection to a server in another
process. SZ3's is an estimate: its CPU time to compress and decompress, its bytes at the link's
bit rate, and one round trip. A speed ratio is SZ3's time over ours, so more is better.
"""

import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

import sidecode
from benchmarks.link import PROFILES, emulate_link
from benchmarks.peers.arrays import Pair, bound_of, filled
from benchmarks.peers.ours import Row, Section, checked_rmse, course
from sidecode_cli.launch import launch
from sidecode_cli.peers import compress_sz3
from sidecode_core.limits import FRAMING_BYTES

_RELATIVE_BOUND = 0.01


def measure_completion_times(pairs: Iterable[Pair]) -> Section:
    rows: list[Row] = []
    with (
        tempfile.TemporaryDirectory() as data_directory,
        launch(Path(data_directory)) as server,
        sidecode.Admin(server.url) as admin,
    ):
        for name, source, sides in pairs:
            bound, values = bound_of(source, _RELATIVE_BOUND), filled(source)
            side_names = [admin.put(f"{name}-{i}", side)["name"] for i, side in enumerate(sides)]
            with sidecode.connect(server.address) as link:  # Loads the kernels at both ends.
                link.send(source, side_names, max_error=bound)
            start_time = time.process_time()
            (sz3 := compress_sz3(values, bound)).decompress()
            sz3_cpu_seconds = time.process_time() - start_time
            for link_name, profile in PROFILES.items():
                with (
                    emulate_link(server.address, profile) as address,
                    sidecode.connect(address) as link,
                ):
                    start_time = time.perf_counter()
                    report = link.send(source, side_names, max_error=bound, seed=0)
                    seconds = time.perf_counter() - start_time
                checked_rmse(source, admin.get(report.name), {"max_error": bound})
                upload_seconds = profile.compute_upload_seconds(sz3.byte_count + FRAMING_BYTES)
                rows.append(
                    {
                        "pair": name,
                        "link": link_name,
                        **course(report),
                        "seconds": seconds,
                        "sz3_bytes": sz3.byte_count,
                        "sz3_seconds": sz3_cpu_seconds + upload_seconds,
                        "speed_ratio": (sz3_cpu_seconds + upload_seconds) / seconds,
                    }
                )
    summary = {
        f"geometric_mean_speed_ratio_{link_name}": geometric_mean(
            row["speed_ratio"] for row in rows if row["link"] == link_name
        )
        for link_name in PROFILES
    }
    return Section(rows, summary)
