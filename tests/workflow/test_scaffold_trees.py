"""The studies that `init` writes for tree lists must lead to the right value. Data is simulated."""

import sqlite3
import tomllib
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from phytomass.core import journal
from phytomass.field.plots import load_plots
from phytomass.workflow.scaffold.study import write_study
from phytomass.workflow.study import Study

MG_HA_PER_LB_ACRE = 0.00112085


def start(path, **answers):
    """Run init, fill in exactly the blanks that it leaves, and read the plots."""
    study = path.parent / "study.toml"
    blanks = [blank.split(":")[0].split()[1] for blank in write_study(path, [], study)]
    assert sorted(blanks) == sorted(key.replace("__", ".") for key in answers)
    text = study.read_text()
    for key, answer in answers.items():
        key = key.replace("__", ".")
        text = text.replace(f'\n{key} = "?"', f"\n{key} = {answer!r}")
    study.write_text(text)
    loaded = Study.load(study)
    with journal.recording():
        return load_plots(loaded.plots, loaded.trees).table


def save(folder, **tables):
    for name, text in tables.items():
        (folder / f"{name}.csv").write_text(text)
    return folder / f"{next(iter(tables))}.csv"


def fia_tables():
    first = 2**53 + 1  # a float cannot tell this id from the one before it
    codes = {"STATECD": 44, "UNITCD": 1, "COUNTYCD": 3}
    plot = pd.DataFrame(
        {"CN": first + np.arange(5), **codes, "PLOT": [1, 1, 2, 3, 4], "DESIGNCD": 1}
        | {"PLOT_STATUS_CD": [1, 1, 1, 2, 3], "MEASYEAR": [2012, 2019, 2019, 2019, 2019]}
        | {"LAT": [41.5, 41.5, 41.6, 41.7, 41.8], "LON": -71.5}
    )
    keys = plot[["CN", *codes, "PLOT"]].rename(columns={"CN": "PLT_CN"})
    tree = keys.iloc[[0, 0, 1, 1, 1, 2]].assign(
        SUBP=[1, 2, 1, 2, 2, 1],
        TREE=[1, 1, 1, 1, 2, 1],
        STATUSCD=[1, 1, 1, 2, 1, 1],
        DIA=[10, 12, 11, None, 2, 10],
        TPA_UNADJ=[6.018046] * 3 + [None, 74.965282, 6.018046],
        DRYBIO_AG=[600, 900, 700, None, 10, 600],
    )
    cond = keys.iloc[[0, 1, 2, 2, 3, 4]].assign(
        COND_STATUS_CD=[1, 1, 1, 5, 2, 5], CONDPROP_UNADJ=[1, 1, 0.75, 0.25, 1, 1]
    )
    return {"TREE": tree, "PLOT": plot, "COND": cond}


@pytest.mark.parametrize("given", ["RI_TREE.csv", "RI_PLOT.csv", "FIADB_RI.db"])
def test_fia(tmp_path, given):
    with closing(sqlite3.connect(tmp_path / "FIADB_RI.db")) as database:
        for name, table in fia_tables().items():
            table.to_csv(tmp_path / f"RI_{name}.csv", index=False)
            table[:1].to_csv(tmp_path / f"CT_{name}.csv", index=False)
            table.to_sql(name, database, index=False)
    plots = start(tmp_path / given)
    pounds = [1500 * 6.018046, 700 * 6.018046 + 749.65282, 600 * 6.018046 / 0.75, 0, np.nan]
    np.testing.assert_allclose(plots["target"], np.multiply(pounds, MG_HA_PER_LB_ACRE), rtol=1e-5)
    assert list(plots["visit"]) == [str(2**53 + n) for n in range(1, 6)]
    assert list(plots["group"][:2]) == ["44/1/3/1"] * 2


def test_neon(tmp_path):
    path = save(
        tmp_path,
        vst_apparentindividual="plotID,eventID,individualID,tempStemID,date,growthForm,"
        "plantStatus,stemDiameter,height\n"
        "H_1,vst_2019,a,1,2019-07-01,single bole tree,Live,30,20\n"
        'H_1,vst_2019,b,1,2019-10-02,multi-bole tree,"Live, broken bole",20,\n'
        "H_1,vst_2019,b,2,2019-10-02,multi-bole tree,Standing dead,15,\n"
        "H_1,vst_2019,c,,2019-07-01,small shrub,Live,,1\n"
        "H_1,vst_2019,d,1,2019-07-01,small tree,Live,5,6\n"
        "H_1,vst_2020,a,1,2020-07-01,single bole tree,Live,31,20\n",
        vst_perplotperyear="plotID,eventID,date,decimalLatitude,decimalLongitude,"
        "totalSampledAreaTrees,samplingImpractical,dataCollected\n"
        "H_1,vst_2019,2019-07-01,42.5,-72.2,800,OK,allGrowthForms\n"
        "H_1,vst_2020,2020-07-01,42.5,-72.2,,OK,dendrometerOnly\n"
        "H_2,vst_2019,2019-07-01,42.6,-72.2,,logistical,allGrowthForms\n",
    )
    plots = start(path, equation="D^2")
    np.testing.assert_allclose(plots["target"], [1.3 / 0.08, np.nan, np.nan])


def test_forestplots(tmp_path):
    rows = [f'7,{c},{2001.52 + 4 * c},{n},="{200 + c}",="1"' for c in (1, 2) for n in range(10)]
    rows += [rows[0], '7,2,2009.52,10,="0",="0"']  # a second voucher, and a dead tree
    path = save(
        tmp_path,
        search="PlotViewID,Census No,Census Date,TreeID,D4,F2\n" + "\n".join(rows),
        metadata="PlotViewID,PlotArea,LatitudeDecimal,LongitudeDecimal\n7,0.25,-3.5,-60.1\n",
    )
    plots = start(path, equation="D^2")
    np.testing.assert_allclose(plots["target"], [20.1**2 / 25, 20.2**2 / 25])
    assert list(plots["date"].dt.year) == [2005, 2009]


def test_forestgeo(tmp_path):
    path = save(
        tmp_path,
        stems="treeID,stemID,tag,sp,quadrat,gx,gy,CensusID,dbh,ExactDate,status\n"
        "1,1,1,a,0101,1,2,6,300,2016-01-10,A\n1,2,1,a,0101,1,2,6,100,2016-04-12,A\n"
        "2,3,2,b,0101,5,2,NA,NA,NA,P\n3,4,3,b,0102,5,25,6,NA,2016-01-11,D\n",
    )
    plots = start(path, diameter_unit="mm", area=400, equation="D^2")
    assert dict(zip(plots["id"], plots["target"], strict=True)) == {"0101": 25, "0102": 0}


def test_spanish_ifn(tmp_path):
    path = save(
        tmp_path,
        PCMayores="Estadillo;Cla;Subclase;nArbol;Dn1;Dn2;Calidad\n"
        "1;A;1;1;70;80;2\n1;A;1;2;120;130;2\n1;A;1;3;300;310;2\n1;A;1;4;430;420;2\n"
        "1;A;1;5;300;300;6\n",
    )
    plots = start(path, equation="D^2", exclude__Calidad=[6])
    published_factors = [127.3239546, 31.83098865, 14.14710607, 5.092958185]
    expected = np.dot(published_factors, np.square([7.5, 12.5, 30.5, 42.5])) / 1000
    assert list(plots["target"]) == pytest.approx([expected])


def test_portuguese_headers(tmp_path):
    path = save(tmp_path, trees="PARCELA;ARVORE;DAP;HT\n1;1;15,5;19\n1;2;20;20\n")
    plots = start(path, diameter_unit="cm", height_unit="m", area=100, equation="D * H")
    assert list(plots["target"]) == pytest.approx([69.45])


def test_positions_statuses_and_censuses_on_the_tree_rows(tmp_path):
    path = save(
        tmp_path,
        trees="plot,census,tree,lon,lat,cap_cm,state\n"
        "A,1,1,15,45,100,Live\nA,1,2,15,45,100,Dead\nA,2,1,15,45,110,Live (leaning)\n",
    )
    plots = start(path, area=100, equation="10 * pi * D")
    np.testing.assert_allclose(plots[["x", "y", "target"]], [[15, 45, 100], [15, 45, 110]])


def section_for(folder, frame):
    frame.to_csv(folder / "table.csv", index=False)
    write_study(folder / "table.csv", [], folder / "study.toml")
    return list(tomllib.loads((folder / "study.toml").read_text()))


@pytest.mark.parametrize("clue", ["numbers", "species"])
def test_a_tree_list_with_unknown_headers(tmp_path, clue):
    random = np.random.default_rng(0)
    clues = {
        "numbers": np.tile(np.arange(1, 13), 3),
        "species": random.choice(["Picea abies", "Pinus sylvestris", "Betula pendula"], 36),
    }
    frame = {"a": np.repeat([4, 7, 9], 12), "b": clues[clue], "c": random.uniform(8, 50, 36)}
    assert section_for(tmp_path, pd.DataFrame(frame)) == ["trees"]


def test_quadrats_and_revisits_are_not_trees(tmp_path):
    random = np.random.default_rng(0)
    frame = {"plot": np.repeat([4, 7, 9], 12), "n": np.tile(np.arange(1, 13), 3)}
    frame |= {"biomass": random.uniform(8, 50, 36), "height": random.uniform(8, 50, 36)}
    assert section_for(tmp_path, pd.DataFrame(frame)) == ["plots"]
