"""Trains on each real home's train.csv.gz and scores on its test.csv.gz: the figures of docs/wattnet.md.

cargo build --release
python benchmarks/accuracy.py HOMES_FOLDER [CASE ...]
"""

import argparse
import json
import subprocess
import time
from pathlib import Path
from statistics import mean

import pandas as pd
from harness import BINARY

UCI_LOADS = "kitchen,laundry,water_heater"
# Each case's home, the days at the end of its training file that it may use, and its flags.
CASES: dict[str, tuple[str, int | None, list[str]]] = {
    **{home: (home, None, []) for home in ("uci", "refit20", "redd3", "ampds2")},
    **{f"{home}-lookahead": (home, None, ["--lookahead", "30m"]) for home in ("uci", "refit20")},
    "uci-14-days": ("uci", 14, []),
    "uci-10-minutes": ("uci", None, ["--time-limit", "10m"]),
    **{
        f"{home}-denoised-{model}": (home, None, ["--denoised", "--time-limit", "60s", *flags])
        for home in ("uci", "redd3")
        # At the paper's batch of 50, a minute would give WaveNILM only a few steps.
        for model, flags in {"wattnet": [], "wavenilm": ["--model", "wavenilm", "--batch", "4"]}.items()
    },
    "uci-3-days": ("uci", 3, ["--inputs", "p"]),
    "uci-3-days-continued": ("uci", 3, ["--continue-from", "{refit20}", "--appliances", UCI_LOADS]),
}


def wattsplit(*arguments: object) -> str:
    command = [str(BINARY), *map(str, arguments), "--quiet"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def trained(case: str, seed: int, options: argparse.Namespace) -> Path:
    """The case's model, which is trained unless an earlier run left it in the output folder."""
    home, days, flags = CASES[case]
    model, data = options.out / f"{case}-{seed}.safetensors", options.homes / home / "train.csv.gz"
    if model.exists():
        return model
    flags = [str(trained(flag[1:-1], seed, options)) if flag[0] == "{" else flag for flag in flags]
    if days:
        end = pd.Timestamp(json.loads(wattsplit("inspect", data, "--json"))["end"])
        flags += ["--from", (end - pd.Timedelta(days=days)).isoformat()]
    started = time.monotonic()
    wattsplit("train", data, "-o", model, "--seed", seed, "--threads", options.threads, *flags)
    print(f"{model.stem}: trained in {time.monotonic() - started:.0f} s", flush=True)
    return model


def scores(case: str, seed: int, options: argparse.Namespace) -> dict[str, float]:
    home, _, flags = CASES[case]
    test, estimate = options.homes / home / "test.csv.gz", options.out / f"{case}.csv"
    if "--denoised" in flags:
        wattsplit("convert", test, "--denoised", "-o", denoised := options.out / f"{case}-truth.csv")
        test = denoised
    has_ranges = "wavenilm" not in flags
    wattsplit("split", trained(case, seed, options), test, "-o", estimate, *["--uncertainty"][:has_ranges])
    score = json.loads(wattsplit("score", estimate, test, "--json"))
    used = [own for own in score["appliances"].values() if own["true_energy"]]
    least = min(own["estimated_energy"] / own["true_energy"] for own in used)
    figures = {"accuracy": score["accuracy"], "SAE": score["sae"], "least energy found": least}
    return figures | (calibration(estimate, test, score["appliances"]) if has_ranges else {})


def calibration(estimate: Path, test: Path, appliances: dict[str, dict[str, float]]) -> dict[str, float]:
    """How often the range holds the truth, and how often a load is on for each chance that was given."""
    ours, truth = (pd.read_csv(path, index_col="time") for path in (estimate, test))
    cells = pd.concat(
        pd.DataFrame(
            {
                "inside": truth[name].between(ours[f"{name}.low"], ours[f"{name}.high"]),
                "on": truth[name] > score["threshold"],
                "chance": ours[f"{name}.on"],
            }
        )
        for name, score in appliances.items()
    )
    bands = cells.groupby(pd.cut(cells.chance, [-0.01, 0.1, 0.5, 0.9, 1]), observed=True)
    return {
        "in range": cells.inside.mean(),
        "in range while on": cells.inside[cells.on].mean(),
        **{
            f"chance too high by, up to {band.right}:": rows.chance.mean() - rows.on.mean()
            for band, rows in bands
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("homes", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("target/accuracy"), help="keeps the models")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for case in options.cases or CASES:
        runs = [scores(case, seed, options) for seed in range(options.seeds)]
        means = (f"{name} {100 * mean(run[name] for run in runs):.1f}" for name in runs[0])
        seeds = " ".join(f"{100 * run['accuracy']:.1f}" for run in runs)
        print(f"{case} ({seeds}):", ", ".join(means), flush=True)


if __name__ == "__main__":
    main()
