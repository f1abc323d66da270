"""A seeded sample of the EPSG registry, across its projection methods, against PROJ."""

import collections
import json
import random
import re
import warnings

import numpy as np
import pyarrow.parquet as pq
import pyproj
import shapely
from pyproj.database import query_crs_info
from pyproj.transformer import AreaOfInterest, TransformerGroup

from tests.command import notes, run, write

PER_METHOD = 30
# Here pyproj's PROJ departs from EPSG: it uses a sphere for the first, and for the second a cone that is 3 mm off.
LEFT_OUT = ["Equidistant Cylindrical", "Krovak Modified (North Orientated)"]
WORLD = pyproj.Geod(ellps="WGS84")


def sample():
    methods = collections.defaultdict(list)
    for info in query_crs_info("EPSG", ["PROJECTED_CRS", "GEOGRAPHIC_2D_CRS"]):
        methods[info.projection_method_name].append(info)
    draw = random.Random(0)
    drawn = [info for group in methods.values() for info in draw.sample(group, min(len(group), PER_METHOD))]
    return [info for info in drawn if info.projection_method_name not in LEFT_OUT]


def ours(points, source, target):
    """The moved points and the notes; `None` for a refusal."""
    write("in.csv", "x,y\n" + "".join(f"{x!r},{y!r}\n" for x, y in points.tolist()))
    result = run(f"convert in.csv out.parquet --overwrite --xy x,y -s EPSG:{source} -d EPSG:{target} --json")
    if result.returncode:
        assert result.returncode == 1 and b"internal" not in result.stderr, result.stderr
        return None
    wkb = pq.read_table("out.parquet", arrow_extensions_enabled=False)["geometry"].to_pylist()
    said = {code: note["message"] for code, note in notes(json.loads(result.stdout)).items()}
    return shapely.get_coordinates(shapely.from_wkb(wkb)), said


def metres(first, second):
    return WORLD.inv(*first.T, *second.T)[2].max()


def compare(info):
    west, south, east, north = info.area_of_use.bounds
    shares = np.array([[0.5, 0.5], [0.3, 0.35], [0.7, 0.6], [0.4, 0.7]])
    places = shares * [east - west + 360 * (east < west), north - south] + [west, south]
    places[:, 0] = (places[:, 0] + 180) % 360 - 180
    area = AreaOfInterest(*places.min(axis=0), *places.max(axis=0))
    with warnings.catch_warnings(action="ignore"):
        try:
            group = TransformerGroup(f"EPSG:{info.code}", 4326, always_xy=True, area_of_interest=area).transformers
        except (pyproj.exceptions.ProjError, IndexError):
            group = []
    if not group:
        return "PROJ has no answer", 0
    points = np.column_stack(group[0].transform(*places.T, direction="INVERSE"))
    if (forth := ours(points, info.code, 4326)) is None:
        return "refused", 0
    name = re.search(
        r" by (.*?)(?: \(EPSG:\d+\))?, (?:accurate to (\S+) m|of unknown)", forth[1].get("datum_shift", "")
    )
    parts = [part.removeprefix("Inverse of ") for part in re.split(r" \+ | then ", name[1])] if name else []
    same = [each for each in group if all(part in each.description for part in parts)]
    reference = (same or group)[0]
    expected = np.column_stack(reference.transform(*points.T))
    error = metres(forth[0], expected)
    if not same:
        stated = float(name[2] or "inf") + max(reference.accuracy, 0)
        return "within the stated accuracy" if error <= stated or reference.accuracy < 0 else "wrong", error
    back = ours(expected, 4326, info.code)
    assert back, info.code
    theirs = reference.transform(*expected.T, direction="INVERSE")
    returned, theirs = (np.column_stack(reference.transform(*each)) for each in (back[0].T, theirs))
    # PROJ's inverse of a rotation is approximate, and misses its own forward result by up to 22 cm. Ours is exact.
    error = max(error, metres(returned, theirs) - 2 * metres(theirs, expected) * (metres(theirs, expected) > 1e-3))
    return "agrees" if error < 1e-3 else "wrong", error


def test_results_agree_with_proj_or_are_refused():
    outcomes = collections.defaultdict(list)
    for info in sample():
        outcome, error = compare(info)
        outcomes[outcome].append((info.code, info.projection_method_name, round(error, 4)))
    print({outcome: len(codes) for outcome, codes in outcomes.items()})
    assert outcomes["wrong"] == []
    assert len(outcomes["agrees"]) >= 200
    assert len({method for _, method, _ in outcomes["agrees"]}) >= 20
