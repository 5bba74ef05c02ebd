"""Draws docs/performance.svg from the figures in docs/performance.md. Needs matplotlib."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
# A label, and then the start of a row in the page and the number of its cell.
BARS = [
    ("Real jobs, against SciPy", "| Geometric mean", 4),
    ("Real jobs with AVX2, against SciPy", "| Geometric mean", 5),
    ("Well-conditioned, against fp64 LAPACK", "| Well-conditioned | 8192", 5),
    ("Well-conditioned, against dsgesv", "| Well-conditioned | 8192", 7),
    ("Uniform, against fp64 LAPACK", "| Uniform random | 8192", 5),
    ("Condition 1e12, against fp64 LAPACK", "| κ", 5),
    ("Stack of order 8, against NumPy", "| A stack of order 8", 2),
    ("Least squares, against dgels", "| `lstsq`, 40,000", 3),
    ("HPL-MxP in f16, against ScaLAPACK", "| `hpl` in f16", 2),
    ("Row-wise Adagrad, against repaired FBGEMM", "| Row-wise Adagrad, FBGEMM's", 2),
    ("PyTorch step in f16, against FBGEMM", "| f16 | Zipf", 3),
    ("PyTorch step in f32, against FBGEMM", "| f32 | Zipf", 3),
    ("DeepFM, against PyTorch", "| `deepfm`", 3),
]


def main() -> None:
    lines = (DOCS / "performance.md").read_text().splitlines()
    rows = [next(line for line in lines if line.startswith(start)) for _, start, _ in BARS]
    ratios = [float(row.split("|")[bar[2]].split()[0]) for row, bar in zip(rows, BARS, strict=True)]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "halfstep"})
    figure, axes = plt.subplots(figsize=(8, 4.2), layout="constrained")
    axes.bar_label(axes.barh([bar[0] for bar in BARS], ratios, color="#4878a8"), fmt="%.1f×", padding=3)
    axes.axvline(1, color="#444444", linewidth=0.8, linestyle="--", zorder=0)
    axes.set_xlabel("The peer's time over halfstep's")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
