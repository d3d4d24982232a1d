"""The folders that tests read."""

from pathlib import Path

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
CASE_FILES = ROOT / "tests" / "cases"
