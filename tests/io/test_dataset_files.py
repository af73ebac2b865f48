"""A key changes with every file that a dataset is read from, and damaged archives are refused."""

import tarfile
import zipfile

import geopandas as gpd
import openpyxl
import pytest
import rasterio
import shapely

from phytomass.core.errors import InputError
from phytomass.imagery.settings import SourceSettings
from phytomass.imagery.sources import open_sources
from phytomass.io.dataset_files import dataset_files, files_key
from phytomass.io.vectors import read_layer
from phytomass.io.workbooks import read_workbook
from tests.workflow.site import CRS, Site, write_boxes, write_vrt, write_zip


@pytest.mark.parametrize(
    ("named", "changed"),
    [
        *(("z.shp", f"z.{end}") for end in ("dbf", "DBF", "prj", "cpg")),
        *(("a.tif", f"a.{end}") for end in ("tif.aux.xml", "tif.msk", "tif.ovr", "tfw")),
        ("a.dat", "a.hdr"),
        ("z.gpkg", "z.gpkg-wal"),
        ("z.gdb", "z.gdb/a00000009.gdbtable"),
    ],
)
def test_a_key_follows_sidecars_and_nothing_else(tmp_path, named, changed):
    path = tmp_path / named
    path.mkdir() if named.endswith(".gdb") else path.write_text("main")
    keys = [files_key([path])]
    for name, text in [("other.dbf", "1"), (changed, "1"), (changed, "22")]:
        (tmp_path / name).write_text(text)
        keys.append(files_key([path]))
    assert keys[0] == keys[1] and len(set(keys)) == 3


@pytest.mark.parametrize(
    ("source", "relative", "file"),
    [
        ("a.tif", True, "a.tif"),
        ('NETCDF:"a.nc":tmax', True, "a.nc"),
        ("NETCDF:@/a.nc:tmax", False, "a.nc"),
        ("/vsizip/@/a.zip/b/c.tif", False, "a.zip"),
        ("/vsizip/{@/a.zip}/c.tif", False, "a.zip"),
        ("/vsitar/@/a.tar/c.tif", False, "a.tar"),
        ("vrt://@/a.tif?bands=1", False, "a.tif"),
    ],
)
def test_files_behind_nested_and_zipped_vrts(tmp_path, source, relative, file):
    (tmp_path / file).write_text("pixels")
    inner = write_vrt(tmp_path / "inner.vrt", source.replace("@", str(tmp_path)), relative)
    archive = write_zip(tmp_path / "top.zip", write_vrt(tmp_path / "top.vrt", inner))
    expected = {archive, inner, str(tmp_path / file)}
    assert set(dataset_files([f"/vsizip/{archive}/top.vrt"])) == expected


def test_a_vrt_that_names_itself_is_listed_once(tmp_path):
    path = write_vrt(tmp_path / "a.vrt", "./a.vrt", relative=True)
    assert dataset_files([path]) == [path]


def test_the_tiles_of_a_tile_index(tmp_path):
    Site.make(tmp_path)
    with rasterio.open(tmp_path / "image.tif") as image:
        outline = shapely.box(*image.bounds)
    index = tmp_path / "tiles.gti.gpkg"
    gpd.GeoDataFrame({"location": ["image.tif"]}, geometry=[outline], crs=CRS).to_file(index)
    assert dataset_files([index]) == [str(index), str(tmp_path / "image.tif")]


def damage(archive, member):
    """Flip a bit near the end of an uncompressed member."""
    with zipfile.ZipFile(archive) as zipped:
        stored = zipped.read(member)
    content = bytearray(archive.read_bytes())
    content[content.rindex(stored) + len(stored) * 3 // 4] ^= 1
    archive.write_bytes(content)


@pytest.mark.parametrize("behind_vrt", [False, True])
def test_only_a_damaged_member_that_is_used_is_refused(tmp_path, behind_vrt):
    Site.make(tmp_path)
    (tmp_path / "notes.txt").write_text("never read")
    archive = tmp_path / "a.zip"
    write_zip(archive, tmp_path / "image.tif", tmp_path / "notes.txt")
    vrt = write_vrt(tmp_path / "a.vrt", f"/vsizip/{archive}/image.tif")
    settings = {"s": SourceSettings(path=vrt if behind_vrt else archive)}
    damage(archive, "notes.txt")
    assert open_sources(settings)["s"].bands == ("red", "nir")
    damage(archive, "image.tif")
    with pytest.raises(InputError, match=r"a\.zip is damaged.*image\.tif"):
        open_sources(settings)


def test_a_tar_gz_that_fails_its_crc_is_refused(tmp_path):
    Site.make(tmp_path)
    with tarfile.open(archive := tmp_path / "a.tar.gz", "w:gz") as packed:
        packed.add(tmp_path / "image.tif", "image.tif")
    content = bytearray(archive.read_bytes())
    content[-8] ^= 1
    archive.write_bytes(content)
    with pytest.raises(InputError, match="download it again"):
        open_sources({"s": SourceSettings(path=archive)})


def test_a_zipped_shapefile_with_a_damaged_table_is_refused(tmp_path):
    write_boxes(tmp_path / "z.shp", {"A": (0, 0, 9, 9)})
    write_zip(archive := tmp_path / "all.zip", *tmp_path.glob("z.*"))
    damage(archive, "z.dbf")
    with pytest.raises(InputError, match=r"is damaged.*z\.dbf"):
        read_layer(archive)


def test_a_damaged_workbook_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["plot", "agb"])
    book.save(tmp_path / "good.xlsx")
    path = tmp_path / "bad.xlsx"
    with zipfile.ZipFile(tmp_path / "good.xlsx") as good, zipfile.ZipFile(path, "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name))
    damage(path, "xl/styles.xml")
    with pytest.raises(InputError, match="is damaged"):
        read_workbook(path, ["plot"], None)
