"""Average a map over square blocks, in memory that depends on neither size."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
from rasterio.io import DatasetReader
from rasterio.windows import Window
from scipy.sparse import csr_array

from phytomass.core.arrays import Array
from phytomass.core.bands import BAND_NUMBERS
from phytomass.geo.grid import Grid
from phytomass.io.geotiff import encode_tile, write_map

READ_PIXELS = 1024  # along each side of one read


def write_block_means(
    path: Path, map_path: Path, grid: Grid, metres: float, unit: str, tags: dict[str, str]
) -> None:
    """Write the mean estimate of each block. Bounds cannot be averaged, so they are left out."""
    across, down = (_snapped(metres / side) for side in grid.ground_pixel())
    # A tenth of a pixel is taken off, so that rounding does not add a nearly empty block.
    rows, columns = np.ceil((np.array(grid.shape) - 0.1) / (down, across)).astype(int).tolist()
    west, _, _, north = grid.bounds
    blocks = Grid(
        grid.crs, (west, north), (across * grid.pixel[0], down * grid.pixel[1]), rows, columns
    )
    with TemporaryDirectory(dir=path.parent) as folder, rasterio.open(map_path) as source:
        tiles = {}
        for number, window in enumerate(
            blocks.tiles(max(int(READ_PIXELS / max(across, down)), 64))
        ):
            tiles[window] = Path(folder, f"{number}.tif")
            tiles[window].write_bytes(encode_tile(_means(source, window, down, across), window))
        write_map(path, blocks, tiles, {"estimate": unit}, tags, workers=1)


def _means(source: DatasetReader, blocks: Grid, down: float, across: float) -> Array:
    """Weight each mapped pixel by the share of it that is inside each block."""
    row_edges = (blocks.first_row + np.arange(blocks.rows + 1)) * down
    column_edges = (blocks.first_column + np.arange(blocks.columns + 1)) * across
    sums, weights = np.zeros((2, *blocks.shape))
    column_parts = _shares(column_edges, source.width)
    for rows, row_shares in _shares(row_edges, source.height):
        for columns, column_shares in column_parts:
            values = source.read(BAND_NUMBERS["estimate"], window=Window.from_slices(rows, columns))
            sums += row_shares @ np.nan_to_num(values) @ column_shares.T
            weights += row_shares @ np.isfinite(values) @ column_shares.T
    means = np.divide(sums, weights, out=np.full(blocks.shape, np.nan), where=weights > 1e-9)
    return np.asarray(means[None], np.float32)


def _shares(edges: Array, pixels: int) -> list[tuple[slice, csr_array]]:
    """Split one axis into reads, and give the share of each of their pixels in each block."""
    parts, end = [], min(int(np.ceil(edges[-1])), pixels)
    for start in range(int(edges[0]), end, READ_PIXELS):
        first = np.arange(start, min(start + READ_PIXELS, end))
        overlap = np.minimum(edges[1:, None], first + 1) - np.maximum(edges[:-1, None], first)
        parts.append((slice(start, start + len(first)), csr_array(overlap.clip(0))))
    return parts


def _snapped(pixels: float) -> float:
    """Round to whole pixels if the difference is only that of ground and projected metres."""
    return round(pixels) if abs(round(pixels) / pixels - 1) < 0.02 else pixels
