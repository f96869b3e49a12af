import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("package", "above"), [("useg", "stages|useg_cli"), ("stages", "useg_cli")]
)
def test_imports_point_down(package, above):
    files = list((ROOT / package).rglob("*.py"))
    upward = re.compile(rf"^\s*(from|import) ({above})\b", re.MULTILINE)
    assert files and [file for file in files if upward.search(file.read_text())] == []


def test_a_command_sets_how_threads_wait_before_it_imports_torch(tmp_path):
    code = (
        "import sys; from useg_cli import main, running;"
        "running.wait_politely = lambda: sys.exit(3 if 'torch' in sys.modules else 7);"
        "main.main()"
    )
    assert subprocess.run([sys.executable, "-c", code, "demo"], cwd=tmp_path).returncode == 7
