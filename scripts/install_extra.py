"""Install the named extras of pyproject.toml without building the package again."""

import subprocess
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
wanted = [name for extra in sys.argv[1:] for name in project["optional-dependencies"][extra]]
pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
sys.exit(subprocess.run([*pip, *wanted]).returncode)
