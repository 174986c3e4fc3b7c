"""From a CSV to a plot: learns a home from all but its last two days, and draws its estimate of those.

wattsplit simulate -o home.csv
python examples/plot_home.py home.csv home.png
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
import wattsplit

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", help="a table with the mains and some appliances")
parser.add_argument("picture", help="the .png, .svg or .pdf to write")
parser.add_argument("--time-limit", default="60s", help="how long to train (default: 60s)")
arguments = parser.parse_args()

table = wattsplit.read(arguments.data)
cut = table.time[-1] - np.timedelta64(2, "D")
model = wattsplit.train(table.between(until=cut), time_limit=arguments.time_limit)
unseen = table.between(from_=cut)
estimate = model.split(unseen)
scores = wattsplit.score(estimate, unseen)["appliances"]

plt.rcParams["date.converter"] = "concise"
rows = 1 + len(scores)
figure, (top, *axes) = plt.subplots(rows, sharex=True, figsize=(11, 1.4 * rows), layout="constrained")
top.plot(unseen.time, unseen[model.inputs[0]], color="0.2", linewidth=0.7)
top.set_title(f"{model.inputs[0]}, from which the rest is estimated", loc="left")
for axis, (name, score) in zip(axes, scores.items(), strict=True):
    axis.fill_between(unseen.time, unseen[name], color="0.8", label="metered")
    axis.plot(estimate.time, estimate[name], linewidth=0.8, label="estimated")
    accuracy = "not used" if score["accuracy"] is None else f"accuracy {score['accuracy']:.0%}"
    axis.set_title(f"{name}: {accuracy}", loc="left", parse_math=False)
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
figure.supylabel("Power (W)")
figure.savefig(arguments.picture)
