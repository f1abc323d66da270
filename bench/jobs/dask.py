"""A Hilbert sort and a filtered read on two Dask workers of one thread each, over MinIO."""

import tempfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import servers
from bench.harness import DATA, Call, Run, made, marquet, verdict
from bench.jobs import layout, remote
from bench.jobs.python import call, race

WORKERS = 2


def on_cluster(rounds: int) -> bool:
    national = made("national", "makers.national.dataset", 4_000_000)
    with tempfile.TemporaryDirectory(dir=DATA) as directory, servers.minio(Path(directory)) as endpoint:
        environment, outputs = servers.s3_environment(endpoint), []
        Call("makers.upload.folder", [national, "national"]).run(environment)
        source, footprints = "s3://national/footprints/", layout.layer("footprints", layout.ROWS["footprints"])
        marquet(["convert", footprints, source, "--file-size-mb", 24, "--row-group-size", 100_000], environment)

        def sort(function: str, address: str | None, _: Path) -> Run:
            outputs.append(f"s3://national/{uuid.uuid4().hex}/")
            return call(f"cluster.{function}_sort", address, source, outputs[-1], environment=environment)

        def read(box: tuple[float, ...], function: str, address: str | None, _: Path) -> Run:
            arguments = [address, "s3://national/marquet/", box, remote.COLUMNS]
            return call(f"cluster.{function}_read", *arguments, environment=environment)

        jobs: dict[str, Callable[[str, str | None, Path], Run]] = {
            "Hilbert sort": sort,
            "county": partial(read, remote.COUNTY),
            "region": partial(read, remote.REGION),
        }
        verdicts = []
        with servers.dask(WORKERS, environment) as address:
            print("\nOn the cluster, beside dask-geopandas there and beside one process. Memory is the driver's")
            for title, job in jobs.items():
                ours, theirs = race(title, rounds, partial(job, "our", address), partial(job, "their", address))
                race("  in one process", rounds, partial(job, "our", address), partial(job, "our", None))
                is_same = job is sort or ours.printed["result"] == theirs.printed["result"]
                verdicts.append(verdict("the same rows at 2x", is_same and theirs.seconds >= 2 * ours.seconds))
        counts = {call("cluster.rows", url, environment=environment).printed["result"] for url in outputs[:2]}
    return verdict("both sorts keep every row", counts == {layout.ROWS["footprints"]}) and all(verdicts)


JOBS = {"dask": on_cluster}
