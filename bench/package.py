"""A line of the command, run through the package. It imports no data library."""

import marquet


def run(command: str, *words: str) -> object:
    """The paths come first. A flag is `--name=value`, or a bare `--name`."""
    paths = [word for word in words if not word.startswith("--")]
    flags = (word.removeprefix("--").partition("=") for word in words[len(paths) :])
    options = {name.replace("-", "_"): value or True for name, _, value in flags}
    return getattr(marquet, command)(*paths, **options).get("rows_written")
