"""Jobs on the Dask cluster at an address. A read leaves its frames on the workers, and returns their length."""

import dask_geopandas
import distributed
import marquet
import pyarrow.dataset
import pyarrow.parquet


def our_sort(address: str | None, source: str, output: str) -> int:
    client = distributed.Client(address) if address else None
    return int(marquet.convert(source, output, sort="hilbert", client=client)["rows_written"])


def their_sort(address: str, source: str, output: str) -> None:
    with distributed.Client(address):
        frame = dask_geopandas.read_parquet(source).spatial_shuffle(by="hilbert", calculate_partitions=False)
        # Its inference of a schema fails on text columns.
        frame.to_parquet(output, compression="zstd", compression_level=1, write_index=False, schema=None)


def our_read(address: str | None, source: str, box: list[float], columns: list[str]) -> int:
    scan = marquet.scan(source, bbox=box, columns=columns)
    if not address:
        return len(scan.to_geopandas())
    with distributed.Client(address):
        return len(scan.to_dask().persist())


def their_read(address: str, source: str, box: list[float], columns: list[str]) -> int:
    with distributed.Client(address):
        frame = dask_geopandas.read_parquet(source, columns=[*columns, "geometry"])
        return len(frame.cx[box[0] : box[2], box[1] : box[3]].persist())


def rows(url: str) -> int:
    return int(pyarrow.dataset.dataset(url).count_rows())
