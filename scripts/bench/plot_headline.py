"""Plots the README's figure from the results that files.py saves with --json."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

PANELS = {
    "32768x32768 float32 --gaussian 2": "32768², sigma 2",
    "--gaussian 32": "32768², sigma 32",
    "gzip in and out": "16384², gzip in and out",
}
PEERS = {"opencv": "threaded OpenCV", "cupy": "threaded CuPy", "dask": "dask-image"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("image", type=Path)
    arguments = parser.parse_args()
    results = {result["case"]: result for result in json.loads(arguments.results.read_text())}
    figure = Figure(figsize=(10, 2.1), layout="constrained")
    for index, (case, title) in enumerate(PANELS.items(), 1):
        others = results[case]["others"]
        seconds = {label: others[peer] for peer, label in PEERS.items() if peer in others}
        seconds = {"halotile": results[case]["halotile"], **seconds}
        panel = figure.add_subplot(1, len(PANELS), index)
        colors = ["#0072b2" if name == "halotile" else "#999999" for name in seconds]
        bars = panel.barh(list(seconds), list(seconds.values()), color=colors)
        panel.bar_label(bars, fmt="%.2f s", padding=3)
        panel.set(xticks=[], ylim=(len(PEERS) + 0.5, -0.6))
        panel.set_title(title, fontsize=10, loc="left")
        panel.margins(x=0.45)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(arguments.image, dpi=100)


if __name__ == "__main__":
    main()
