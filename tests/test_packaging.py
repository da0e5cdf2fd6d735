import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = {"twbr_rllib": "twbr_rllib", "tune_configs": "twbr_sweeps", "analysis/twbr_analysis": "twbr_analysis"}


def test_the_wheel_carries_every_file_of_the_three_packages(tmp_path):
    source, expected = tmp_path / "source", set()
    for folder, package in FOLDERS.items():
        copy = shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
        expected |= {f"{package}/{path.relative_to(copy).as_posix()}" for path in copy.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(command, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info" not in name} == expected


def test_help_imports_nothing_heavy():
    check = (
        "import sys; from twbr_rllib.cli.main import build_app; build_app(); "
        "print(*{'numpy', 'pandas', 'pydantic', 'ray', 'torch'} & sys.modules.keys())"
    )
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout == "\n"
