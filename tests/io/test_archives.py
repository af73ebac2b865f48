"""Vector files in zips, OpenDocument workbooks, and small files that expand a great deal."""

import io
import tarfile
import zipfile

import geopandas as gpd
import openpyxl
import pytest
import shapely

from phytomass.core.errors import InputError
from phytomass.imagery.files import find_rasters
from phytomass.io import archives
from phytomass.io.settings import FileSettings
from phytomass.io.table_files import read_table
from phytomass.io.vectors import layer_names, read_layer, read_polygons


def zipped_shapefiles(folder, *members):
    with zipfile.ZipFile(folder / "all.zip", "w") as archive:
        for count, member in enumerate(members, 1):
            points = gpd.points_from_xy(range(count), range(count))
            gpd.GeoDataFrame(geometry=points, crs=4326).to_file(folder / "part.shp")
            for file in folder.glob("part.*"):
                archive.write(file, member + file.suffix)
            archive.writestr(f"__MACOSX/._{count}.shp", "no shapefile")
    return folder / "all.zip"


@pytest.mark.parametrize("member", ["plots", "field work/2023/plots"])
def test_a_shapefile_in_any_folder_of_a_zip(tmp_path, member):
    assert len(read_layer(zipped_shapefiles(tmp_path, member))) == 1


def test_several_zipped_shapefiles_are_layers(tmp_path):
    path = zipped_shapefiles(tmp_path, "2019/plots", "2023/plots", "2023/stands")
    with pytest.raises(InputError, match="2019/plots, 2023/plots, stands"):
        read_layer(path)
    assert [len(read_layer(path, name)) for name in layer_names(path)] == [1, 2, 3]


def test_a_collection_gives_its_polygons(tmp_path):
    line, path = shapely.LineString([(5, 5), (9, 9)]), tmp_path / "zones.geojson"
    inner = shapely.GeometryCollection([shapely.box(1, 0, 3, 1), shapely.Point(7, 7)])
    mixed = shapely.GeometryCollection([shapely.box(0, 0, 2, 1), line, inner])
    gpd.GeoDataFrame(geometry=[shapely.box(4, 4, 5, 5), mixed], crs=4326).to_file(path)
    assert shapely.area(read_polygons(path).geometry.to_numpy()).tolist() == [1, 3]
    gpd.GeoDataFrame(geometry=[shapely.GeometryCollection([line])], crs=4326).to_file(path)
    with pytest.raises(InputError, match="not a polygon"):
        read_polygons(path)


def ods(path, *rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="trees">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return FileSettings(path=path)


def row(*cells, times=1):
    return (
        f'<table:table-row table:number-rows-repeated="{times}">{"".join(cells)}</table:table-row>'
    )


def cell(text="", times=1, height=1):
    kind, body = ('office:value-type="string"', f"<text:p>{text}</text:p>") if text else ("", "")
    size = f'table:number-columns-repeated="{times}" table:number-rows-spanned="{height}"'
    return f"<table:table-cell {size} {kind}>{body}</table:table-cell>"


def test_open_document_with_merged_repeated_and_trailing_cells(tmp_path):
    settings = ods(
        tmp_path / "trees.ods",
        row(cell(times=1024), times=2),
        row(cell(), cell("plot"), cell("dbh"), cell(times=16_000)),
        row(cell(), cell("A", height=3), cell("30")),
        row(cell(), "<table:covered-table-cell/>", cell("40"), times=2),
        row(cell(), cell("B"), cell("50")),
        row(cell(times=16_384), times=1_048_000),
    )
    table = read_table(settings, ["plot", "dbh"])
    assert list(table.column("plot")) == ["A", "A", "A", "B"]
    assert list(table.numbers("dbh")) == [30, 40, 40, 50]


def test_endless_repeats_are_refused(tmp_path):
    settings = ods(tmp_path / "trees.ods", row(cell("x", times=1000), times=10**6))
    with pytest.raises(InputError, match="row 1,000,000 and column ALL"):
        read_table(settings)


@pytest.mark.parametrize("far", ["XFD1048576", "XFD2000", "AZ1048576"])
def test_a_far_cell_counts_only_if_it_has_a_value(tmp_path, far):
    book, settings = openpyxl.Workbook(), FileSettings(path=tmp_path / "plots.xlsx")
    book.active.append(["plot", "agb"])
    book.active.append(["A", 5])
    book.active[far].number_format = "0.0"
    book.save(settings.path)
    assert list(read_table(settings, ["agb"]).numbers("agb")) == [5]
    book.active[far] = "x"
    book.save(settings.path)
    with pytest.raises(InputError, match=f"column {far.rstrip('0123456789')}, .* Delete the cells"):
        read_table(settings, ["agb"])


@pytest.mark.parametrize("suffix", ["zip", "kmz", "xlsx", "ods"])
def test_tables_that_expand_too_far_are_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(archives, "TABLE_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / f"plots.{suffix}", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", b" " * 2 * 10**6)
    with pytest.raises(InputError, match="expands to more than 1 MB"):
        read_table(FileSettings(path=tmp_path / f"plots.{suffix}"))


def test_imagery_that_expands_too_far_is_refused(tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "scene.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("B4.tif")
        member.size = 2 * 10**6
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    with monkeypatch.context() as patch:
        patch.setattr("phytomass.imagery.files.IMAGERY_BYTES", 10**6)
        with pytest.raises(InputError, match="Unpack it"):
            find_rasters(tmp_path / "scene.tar.gz")
    monkeypatch.setattr(archives, "METADATA_BYTES", 10**6)
    with pytest.raises(InputError, match="limit for metadata"):
        find_rasters(tmp_path / "scene.tar.gz")[0].read()
