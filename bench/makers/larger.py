"""Inputs made larger by repeating their rows."""

import gzip
import shutil
import struct
import zlib


def repeated(path: str, source: str, times: int, has_header: bool) -> None:
    with open(source, "rb") as rows, open(path, "wb") as file:
        file.write(header := rows.readline() if has_header else b"")
        for _ in range(times):
            rows.seek(len(header))
            shutil.copyfileobj(rows, file)


def gzipped(path: str, source: str, times: int) -> None:
    """One member. A full flush lets the compressed rows stand many times in it."""
    with gzip.open(source) as text:
        header, rows = text.readline(), text.read()
    deflate, checksum = zlib.compressobj(wbits=-15), zlib.crc32(header)
    start, body = (deflate.compress(part) + deflate.flush(zlib.Z_FULL_FLUSH) for part in (header, rows))
    with open(path, "wb") as file:
        file.write(gzip.compress(b"", mtime=0)[:10] + start)
        for _ in range(times):
            file.write(body)
            checksum = zlib.crc32(rows, checksum)
        file.write(deflate.flush() + struct.pack("<II", checksum, (len(header) + times * len(rows)) % (1 << 32)))
