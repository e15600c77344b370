"""Draw docs/depth.png, the README's picture: the depth plot of `laserloop recipe edge`."""

from pathlib import Path

import laserloop
from laserloop.ui.plots.recipe import plot_depths

if __name__ == "__main__":
    figure = plot_depths(laserloop.plan_recipe("edge", depth_mm=0.6))
    figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
