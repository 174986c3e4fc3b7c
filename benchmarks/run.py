"""Times wattsplit beside its peers and prints a Markdown table. Needs Linux and GNU time.

cargo build --release && pip install -r benchmarks/requirements.txt
python benchmarks/run.py 'image/*' report/year
"""

import argparse
import importlib
import sys
import traceback
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from harness import BINARY, JOBS, Outcome, Race, Skip

COLUMNS = ["Job", "wattsplit", "Time", "Best peer", "Ratio", "Peak MB (peer)", "Share of limit"]


def figure(value: float) -> str:
    """Three significant digits, without an exponent."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def duration(seconds: float) -> str:
    return f"{figure(seconds)} s" if seconds >= 1 else f"{figure(seconds * 1e3)} ms"


def cells(outcome: Outcome, rounds: int, every_peer: bool, only: list[str]) -> list[str]:
    if not isinstance(outcome, Race):
        return [", ".join(f"{name.replace('_', ' ')} {figure(value)}" for name, value in outcome.items())]
    chosen = {name: side for name, side in outcome.peers.items() if any(fnmatch(name, each) for each in only)}
    ours, peers = replace(outcome, peers=chosen or outcome.peers).run(rounds)
    ranked = sorted(peers.items(), key=lambda peer: -peer[1].per_second)
    shown = ranked if every_peer else ranked[:1]
    return [
        f"{figure(ours.per_second)} {outcome.unit}/s",
        duration(ours.seconds),
        "<br>".join(f"{figure(peer.per_second)} ({name})" for name, peer in shown),
        "<br>".join(f"{ours.per_second / peer.per_second:.2f}x" for _, peer in shown),
        f"{ours.peak_mb:,.0f}" + (f" ({ranked[0][1].peak_mb:,.0f})" if ranked else ""),
        f"{ours.per_second / outcome.limit:.0%}" if outcome.limit else "",
    ]


def print_row(row: list[str]) -> None:
    print("|", " | ".join(row + [""] * (len(COLUMNS) - len(row))), "|", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "patterns", nargs="*", metavar="JOB", help="a name, with * as a wildcard (default: all)"
    )
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side (default: 3)")
    parser.add_argument("--every-peer", action="store_true", help="show the slower peers too")
    parser.add_argument(
        "--peer", action="append", default=[], help="race only these peers, in jobs that have one of them"
    )
    parser.add_argument("--list", action="store_true", help="only name the jobs")
    options = parser.parse_args()

    for module in sorted(Path(__file__).parent.glob("jobs_*.py")):
        importlib.import_module(module.stem)
    patterns = options.patterns or ["*"]
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in JOBS):
            parser.error(f"no job is named {pattern}; --list names them all")
    names = dict.fromkeys(name for pattern in patterns for name in JOBS if fnmatch(name, pattern))
    if options.list:
        print(*names, sep="\n")
        return 0
    if not BINARY.is_file():
        parser.error(f"{BINARY} is missing; run `cargo build --release`, or set WATTSPLIT")

    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    failed = False
    for name in names:
        try:
            print_row([name, *cells(JOBS[name](), options.rounds, options.every_peer, options.peer)])
        except Skip as reason:
            print_row([name, f"skipped: {reason}"])
        except Exception:
            traceback.print_exc()
            print_row([name, "failed"])
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
