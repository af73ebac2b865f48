"""What a command returns."""

from dataclasses import dataclass
from html import escape
from pathlib import Path

import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """The tables of a run, each as in the file of its name; None if the command makes none.

    Printed, it is the run's summary. In Jupyter it shows the report.
    """

    folder: Path
    summary: tuple[str, ...]
    warnings: tuple[str, ...]
    decisions: tuple[str, ...]
    files: tuple[str, ...]
    plots: pd.DataFrame | None = None
    features: pd.DataFrame | None = None
    predictions: pd.DataFrame | None = None
    metrics: pd.DataFrame | None = None
    totals: pd.DataFrame | None = None

    def __repr__(self) -> str:
        cautions = (f"Warning: {warning}" for warning in self.warnings)
        return "\n".join([*self.summary, *cautions, f"In {self.folder}: {', '.join(self.files)}"])

    def _repr_html_(self) -> str:
        shown = [f"<pre style='white-space:pre-wrap'>{escape(repr(self))}</pre>"]
        if "report.html" in self.files:
            page = escape((self.folder / "report.html").read_text(encoding="utf-8"))
            shown.append(f"<iframe srcdoc=\"{page}\" style='width:100%;height:48em'></iframe>")
        tables = (self.metrics, self.totals) if self.metrics is not None else ()
        for table in tables or (self.plots, self.predictions):
            if table is not None:
                shown.append(table.to_html(max_rows=20, index=False))
        return "".join(shown)
