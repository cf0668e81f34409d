"""Redraw the guide's figures: `python docs/guide/draw.py [NAME...]`."""

import runpy
import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

from lineal.plots.style import COLORS

HERE = Path(__file__).parent
STYLE = {
    "axes.prop_cycle": plt.cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 11,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "figure.dpi": 150,
    "legend.edgecolor": "none",
    "legend.fontsize": 9,
}

plt.switch_backend("agg")
plt.rcParams.update(STYLE)
warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")
for name in sys.argv[1:] or sorted(script.stem for script in HERE.glob("scripts/*.py")):
    figure = runpy.run_path(str(HERE / "scripts" / f"{name}.py"))["figure"]
    figure.canvas.draw()
    picture = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
    # A palette makes the file a third of the size.
    small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    small.save(HERE / "images" / f"{name}.png", optimize=True)
    plt.close(figure)
