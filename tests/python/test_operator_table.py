import runpy
from pathlib import Path


def test_the_documented_operators_are_the_real_ones():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/operator_table.py"))
    page = script["PAGE"].read_text()
    assert page == script["current_page"](), "run scripts/operator_table.py"
    assert "`Conv`" in page.partition(script["MARK"])[2]
