"""Jobs on a Dask cluster. Each is given the scheduler's address, and returns its number of rows."""

import dask_geopandas
import distributed
import marquet
import pyarrow.dataset
import pyarrow.parquet  # noqa: F401  Late imports are left out of the time.


def our_sort(address: str | None, source: str, output: str) -> int:
    options = {"client": distributed.Client(address)} if address else {}
    return int(marquet.convert(source, output, sort="hilbert", **options)["rows_written"])


def their_sort(address: str, source: str, output: str) -> None:
    with distributed.Client(address):
        frame = dask_geopandas.read_parquet(source, filesystem="arrow").spatial_shuffle(
            by="hilbert", calculate_partitions=False
        )
        frame.to_parquet(output, compression="zstd", write_index=False, filesystem="arrow")


def our_read(address: str | None, source: str, box: list[float], columns: list[str]) -> int:
    scan = marquet.scan(source, bbox=box, columns=columns)
    return len(distributed.Client(address).compute(scan.to_dask()).result() if address else scan.to_geopandas())


def their_read(address: str, source: str, box: list[float], columns: list[str]) -> int:
    with distributed.Client(address):
        frame = dask_geopandas.read_parquet(source, filesystem="arrow", columns=[*columns, "geometry"])
        return len(frame.cx[box[0] : box[2], box[1] : box[3]].compute())


def rows(url: str) -> int:
    return int(pyarrow.dataset.dataset(url).count_rows())
