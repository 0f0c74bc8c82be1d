"""Rewrite the table at the end of docs/operators.md from the compiler's own list of operators."""

from collections import defaultdict
from pathlib import Path

from tilewright import _core

PAGE = Path(__file__).parents[1] / "docs/operators.md"
MARK = "<!-- scripts/operator_table.py writes the rest of this page. -->\n"


def table(names: set[str]) -> str:
    """Each name has "domain::" in front outside the default domain."""
    rows = defaultdict(list)
    for name in sorted(names):
        domain, _, operator = name.rpartition("::")
        rows[(bool(domain), f"`{domain}`" if domain else operator[0])].append(f"`{operator}`")
    lines = [f"| {group} | {', '.join(row)} |\n" for (_, group), row in sorted(rows.items())]
    return "| Initial or domain | Operators |\n|---|---|\n" + "".join(lines)


def current_page() -> str:
    introduction = PAGE.read_text().partition(MARK)[0]
    return f"{introduction}{MARK}\n{table(set(_core.operator_names()))}"


if __name__ == "__main__":
    PAGE.write_text(current_page())
