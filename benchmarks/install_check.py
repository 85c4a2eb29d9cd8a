"""Install the committed package outside the checkout, as a wheel and from git, and try it with and without extras."""

from __future__ import annotations

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import show

_CHECKOUT = Path(__file__).parent.parent.resolve()
_UV = Path(sys.executable).with_name("uv")
# Each extra, and a module that it brings.
_EXTRAS = {
    "s3": "s3fs",
    "coiled": "coiled",
    "hub": "huggingface_hub",
    "notebook": "nbclient",
    "pdf": "pypdfium2",
    "tokens": "tokenizers",
    "fasttext": "fasttext",
    "trafilatura": "trafilatura",
}


def works(python: str, package: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("conf", "notebooks"):
            shutil.copytree(_CHECKOUT / name, Path(folder, name))
        inside = Path(folder, "env", "bin")
        # uv fetches the dependencies, for speed; the package itself goes through pip.
        uv = [_UV, "pip", "install", "--quiet", "--python", inside / "python"]
        requirements = [*uv, "-r", _CHECKOUT / "pyproject.toml"]
        steps: list[list[object]] = [
            [python, "-m", "venv", "env"],
            requirements,
            [inside / "pip", "install", "--quiet", package],
            [inside / "ccrawl-dask", "run", "conf/recovery.yaml"],
            [inside / "ccrawl-dask", "run", "conf/corpus.yaml"],
            [inside / "ccrawl-dask", "run", "conf/topic.yaml"],
            [inside / "ccrawl-dask", "inspect", "out/corpus", "--html", "corpus.html"],
            [*requirements, *(f"--extra={name}" for name in _EXTRAS)],
            [inside / "python", "-c", f"import {', '.join(_EXTRAS.values())}"],
            [
                inside / "ccrawl-dask",
                "run",
                "conf/recovery.yaml",
                "--set",
                "pdf=true",
                "--set",
                "out=out/pdf",
            ],
            [inside / "ccrawl-dask", "run", "conf/shards.yaml"],
            [inside / "jupyter", "execute", *sorted(Path(folder, "notebooks").glob("*.ipynb"))],
        ]
        for step in steps:
            done = subprocess.run(list(map(str, step)), cwd=folder, capture_output=True, text=True)
            if done.returncode:
                print(step, done.stderr[-3000:], file=sys.stderr)
                return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="+", help="the interpreters to install into")
    verdicts = []
    with tempfile.TemporaryDirectory() as dist:
        subprocess.run([_UV, "build", "--quiet", "--wheel", "--out-dir", dist, _CHECKOUT], check=True)
        packages = {"wheel": str(next(Path(dist).glob("*.whl"))), "git": f"git+file://{_CHECKOUT}"}
        for python in parser.parse_args().pythons:
            for way, package in packages.items():
                verdicts.append(works(python, package))
                show(f"{Path(python).name}, from {way}", "", "jobs, extras and notebooks", verdicts[-1])
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
