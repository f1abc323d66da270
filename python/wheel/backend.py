"""Builds wheels with maturin, and puts the native command in them, which maturin alone cannot do beside a module."""

import json
import shutil
import subprocess
from pathlib import Path

import maturin

SCRIPTS = Path(__file__).parent / "data" / "scripts"


def stage_command() -> None:
    # Naming both packages gives their dependencies the same features, so that those are built once.
    build = "cargo build --release --locked -p marquet-cli -p marquet-python --bin marquet"
    command = [*build.split(), "--message-format=json-render-diagnostics"]
    messages = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    [executable] = filter(None, (json.loads(message).get("executable") for message in messages))
    SCRIPTS.mkdir(parents=True, exist_ok=True)
    shutil.copy(executable, SCRIPTS)


def build_wheel(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    stage_command()
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))
