"""A simulated landscape, and detectors that look for its plots in a map."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter, laplace
from sklearn.preprocessing import PolynomialFeatures

from tests.workflow.site import CRS, PIXEL, TRANSFORM, write_raster

BANDS = 6


@dataclass
class Landscape:
    folder: Path
    image: np.ndarray
    truth: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def make(cls, folder, side, count, seed):
        """Each pixel has its own values, and biomass has spatial patterns that no band shows."""
        rng = np.random.default_rng(seed)

        def field(sigma):
            values = gaussian_filter(rng.normal(size=(side, side)), sigma)
            return (values - values.mean()) / values.std()

        image = np.array([field(3) + 0.5 * field(0) for _ in range(BANDS)])
        a, b, c = image[:3]
        seen = 50 * np.tanh(a) - 20 * b + 10 * a * c
        truth = np.maximum(180 + seen + 20 * field(30) + 12 * field(5) + 15 * field(0), 0)
        rows, columns = np.divmod(rng.choice(side**2, count, replace=False), side)
        write_raster(folder / "image.tif", {f"v{n}": band for n, band in enumerate(image)})
        return cls(folder, image, truth, rows, columns)

    @property
    def out(self):
        return self.folder / "out"

    @property
    def plots(self):
        x, y = TRANSFORM @ (self.columns + 0.5, self.rows + 0.5)
        ids = [f"secret{n}" for n in range(len(x))]
        return pd.DataFrame({"id": ids, "x": x, "y": y, "agb": self.truth[self.rows, self.columns]})

    def study(self, recipe="rf", **sections):
        self.plots.to_csv(self.folder / "field.csv", index=False)
        columns = {"id": "id", "x": "x", "y": "y", "crs": CRS, "target": "agb", "unit": "Mg/ha"}
        return {
            "recipe": recipe,
            "confidential": True,
            "simulated": True,
            "report": False,
            "validation": {"folds": 3, "also": []},
            "plots": {"path": str(self.folder / "field.csv"), **columns},
            "sources": {"image": {"path": str(self.folder / "image.tif")}},
            **sections,
        }


def detector_scores(bands, land):
    """Return the AUC of each detector. Each knows the imagery, and nothing about the plots."""
    estimate, lower, upper, applicable = bands.astype(float)
    terms = PolynomialFeatures(3).fit_transform(land.image.reshape(BANDS, -1).T)
    unexplained = _residuals(estimate, terms)
    width = _residuals(np.log(upper - lower), np.vander(estimate.ravel() / 100, 5))
    evidence = {
        "bump": np.abs(unexplained),
        "peak": np.abs(laplace(unexplained)),
        "wide peak": np.abs(laplace(gaussian_filter(unexplained, 3))),
        "narrow interval": -width,
        "applicable": applicable,
    }
    return {name: local_auc(values, land) for name, values in evidence.items()}


def local_auc(evidence, land, metres=1000):
    """Return the mean rank, from 0 to 1, of each plot's pixel in the square that holds it."""
    side, ranks = round(metres / PIXEL), []
    for row, column in zip(land.rows, land.columns, strict=True):
        top, left = row // side * side, column // side * side
        square, own = evidence[top : top + side, left : left + side], evidence[row, column]
        ranks.append(np.mean(square < own) + np.mean(square == own) / 2)
    return float(np.mean(ranks))


def rmse(estimate, truth, block=1):
    """Return the RMSE of the means of square blocks, whose side is in pixels."""
    count = len(truth) // block
    errors = (estimate - truth)[: count * block, : count * block]
    return float(
        np.sqrt(np.mean(errors.reshape(count, block, count, block).mean(axis=(1, 3)) ** 2))
    )


def _residuals(values, terms):
    fitted = terms @ np.linalg.lstsq(terms, values.ravel())[0]
    return values - fitted.reshape(values.shape)
