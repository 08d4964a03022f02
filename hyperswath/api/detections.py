"""The list of detections in a result, and its forms in pandas and GeoPandas."""

from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from hyperswath.api import notebook
from hyperswath.api.arguments import user_errors
from hyperswath_core.errors import InputError
from hyperswath_core.geo.earth import WGS84
from hyperswath_core.table import Table
from hyperswath_runtime.detections.record import DECIMALS, Detections

if TYPE_CHECKING:
    import geopandas
    import pandas

ROWS_SHOWN = 10


class DetectionList(Detections):
    """The rows of `detections.csv`, strongest first. An index gives one, and a slice a list."""

    def __getitem__(self, chosen: Any) -> Any:
        if isinstance(chosen, Integral):
            return next(iter(self[[chosen]]))
        return replace(self, rows=self.rows[chosen])

    @user_errors()
    def to_pandas(self) -> "pandas.DataFrame":
        """Return a table with the columns of `detections.csv`."""
        import pandas

        return pandas.DataFrame(self._columns())

    @user_errors()
    def to_geopandas(self) -> "geopandas.GeoDataFrame":
        """Return the table with a point for each detection, in WGS 84 degrees."""
        import geopandas

        if not self.on_earth:
            raise InputError(
                "The scene has no map, so its detections have no ground positions. Open it with "
                "`locations`, or use to_pandas."
            )
        table = self.to_pandas()
        points = geopandas.points_from_xy(table["longitude"], table["latitude"])
        points[np.isnan(self.rows["longitude"])] = None
        return geopandas.GeoDataFrame(table, geometry=points, crs=WGS84)

    def __repr__(self) -> str:
        return f"<{self.summary()}>"

    def summary(self) -> str:
        counts = np.bincount(self.rows["class"], minlength=len(self.classes))
        by_class = ", ".join(f"{n} {name}" for n, name in zip(counts, self.classes, strict=True))
        return f"{len(self)} detection{'s' * (len(self) != 1)}: {by_class}"

    def _repr_html_(self) -> str:
        columns = self[:ROWS_SHOWN]._columns()
        rows: list[dict[str, object]] = [
            {name: _shown(name, values[k]) for name, values in columns.items()}
            for k in range(min(len(self), ROWS_SHOWN))
        ]
        more = f" These are the first {ROWS_SHOWN}." * (len(self) > ROWS_SHOWN)
        return notebook.figures_table(Table(f"{self.summary()}.{more}", rows))

    def _columns(self) -> dict[str, Any]:
        names = np.array(self.classes)[self.rows["class"]]
        return {field: self.rows[field] for field in self.fields} | {"class": names}


def _shown(field: str, value: Any) -> str:
    return f"{value:.{DECIMALS[field]}f}" if field in DECIMALS else str(value)
