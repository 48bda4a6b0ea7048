"""Run a command in the project's own environment, setting that up first if need be.

    python3 scripts/run.py rnnpred demo
    python3 scripts/run.py pytest
    python3 scripts/run.py --extra notebooks jupyter lab docs/notebooks
    python3 scripts/run.py --extra bench python scripts/benchmarks/predict.py

It needs only Python. It prefers the version in `.python-version`, and accepts a newer one. It
installs nothing outside the environment's directory.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON_VERSION = (ROOT / ".python-version").read_text("utf-8").strip()


def main() -> int | str:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--env", type=Path, default=ROOT / ".venv", help="default: .venv")
    parser.add_argument(
        "--extra",
        help="one of pyproject.toml's extras (default: none for rnnpred itself, and otherwise dev)",
    )
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    usual = "" if options.command[:1] == ["rnnpred"] else "dev"
    tools = set_up(options.env.resolve(), options.extra or usual)
    if not options.command:
        return 0
    name, *arguments = options.command
    path = os.pathsep.join([str(tools), os.environ.get("PATH", "")])
    program = shutil.which(name, path=path)
    if program is None:
        return f"{name}: command not found"
    # Ctrl-C is for the command. If it were raised here too, the command would be killed.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([program, *arguments], env={**os.environ, "PATH": path})


def set_up(folder: Path, extra: str) -> Path:
    """The environment's folder of programs, with the project and any one extra installed."""
    tools = folder / ("Scripts" if os.name == "nt" else "bin")
    recipe = "".join(
        (ROOT / name).read_text("utf-8")
        for name in (".python-version", "pyproject.toml", "constraints.txt")
    )
    stamp = folder / f"installed-{extra or 'package'}"
    if stamp.exists() and stamp.read_text("utf-8") == f"{ROOT}\n{recipe}":
        return tools
    print(f"Setting up {folder}; this takes a minute or two, once.", file=sys.stderr)
    if not (folder / "pyvenv.cfg").exists():
        create_environment(folder)
    python = validate_environment(folder, tools)
    ensure_pip(python)
    target = f".[{extra}]" if extra else "."
    install = ["-m", "pip", "install", "--quiet", "-c", "constraints.txt", "-e", target]
    if subprocess.call([python, *install], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed; pip's messages are above.")
    stamp.write_text(f"{ROOT}\n{recipe}", "utf-8")
    return tools


def create_environment(directory: Path) -> None:
    command = [*find_python(), "-m", "venv", "--without-pip", str(directory)]
    if subprocess.call(command, cwd=ROOT):
        sys.exit(f"{directory}: `{' '.join(command)}` failed; its messages are above")


def find_python() -> list[str]:
    """Return the command that runs `PYTHON_VERSION` or, if that is not installed, a newer one."""
    # `py` is the launcher on Windows, where executables have no version in their names.
    candidates = [[sys.executable], [f"python{PYTHON_VERSION}"], ["py", f"-{PYTHON_VERSION}"]]
    candidates += [["python3"], ["py", "-3"]]
    minimum = parse_version(PYTHON_VERSION)
    versions = [(query_version(command), command) for command in candidates]
    supported = [(version, command) for version, command in versions if version >= minimum]
    if not supported:
        sys.exit(
            f"rnnpred needs Python {PYTHON_VERSION} or newer; install it, and run this with it"
        )
    return min(supported, key=lambda pair: pair[0])[1]


def query_version(command: list[str]) -> tuple[int, ...]:
    """Return the version of the Python that `command` runs, or () if it does not run."""
    try:
        result = subprocess.run([*command, "--version"], capture_output=True, text=True, cwd=ROOT)
    except OSError:
        return ()
    return () if result.returncode else parse_version(result.stdout)


def parse_version(text: str) -> tuple[int, ...]:
    """Return the first major and minor version in `text`, or () if there is none."""
    match = re.search(r"(\d+)\.(\d+)", text)
    return tuple(map(int, match.groups())) if match else ()


def validate_environment(directory: Path, tools: Path) -> str:
    """Return the path of the environment's Python, or exit if it is broken or too old."""
    python = str(tools / "python")
    version = query_version([python])
    if version < parse_version(PYTHON_VERSION):
        cause = f"is {version[0]}.{version[1]}" if version else "does not run"
        sys.exit(
            f"{directory}: its Python {cause}, and rnnpred needs {PYTHON_VERSION} or newer; "
            "delete the directory, or pass --env"
        )
    return python


def ensure_pip(python: str) -> None:
    """Install pip in an environment that lacks it, as those that uv creates do."""
    commands = ([python, "-m", "pip", "--version"], [python, "-m", "ensurepip", "--default-pip"])
    if all(subprocess.run(command, capture_output=True).returncode for command in commands):
        sys.exit(
            f"{python} has no pip, and `ensurepip` failed; install your system's python3-venv "
            f"package, or run `uv pip install --python {python} pip`"
        )


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
