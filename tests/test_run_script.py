"""`scripts/run.py` finds a Python, and accepts environments that other tools created."""

import subprocess
import sys
import venv
from unittest import mock

import pytest

from scripts import run


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        ({sys.executable: (3, 15), "py -3.14": (3, 14)}, ["py", "-3.14"]),
        ({sys.executable: (3, 15), "python3.14": (3, 14)}, ["python3.14"]),
        ({sys.executable: (3, 15)}, [sys.executable]),
        ({sys.executable: (3, 11), "py -3": (3, 15)}, ["py", "-3"]),
    ],
)
def test_find_python_prefers_pinned_version(monkeypatch, installed, expected):
    monkeypatch.setattr(run, "query_version", lambda command: installed.get(" ".join(command), ()))
    assert run.find_python() == expected


def test_old_python_is_reported(monkeypatch, tmp_path):
    monkeypatch.setattr(run, "query_version", lambda _: (3, 9))
    with pytest.raises(SystemExit, match=r"needs Python 3\.14 or newer"):
        run.find_python()
    with pytest.raises(SystemExit, match=r"its Python is 3\.9.* delete the directory"):
        run.validate_environment(tmp_path, tmp_path / "bin")


def test_environment_without_interpreter_is_reported(tmp_path):
    (tmp_path / "pyvenv.cfg").write_text("version = 3.14.0\n")
    with pytest.raises(SystemExit, match="its Python does not run"):
        run.set_up(tmp_path, "")


def test_uv_environment_gets_pip(monkeypatch, tmp_path):
    venv.create(tmp_path, symlinks=sys.platform != "win32")
    config_path = tmp_path / "pyvenv.cfg"
    config_path.write_text(config_path.read_text().replace("version =", "version_info ="))
    monkeypatch.setattr(subprocess, "call", install := mock.Mock(return_value=0))
    python = str(run.set_up(tmp_path, "") / "python")
    assert install.call_args.args[0][:4] == [python, "-m", "pip", "install"]
    assert str(tmp_path) in subprocess.check_output([python, "-m", "pip", "--version"], text=True)
