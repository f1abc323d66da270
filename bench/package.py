"""A job on files through Python, which imports no data library."""

import marquet


def run(command: str, source: str, output: str, options: dict[str, str]) -> None:
    getattr(marquet, command)(source, output, **options)
