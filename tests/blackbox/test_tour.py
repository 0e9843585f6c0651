import subprocess
import sys

from support.product import BINARY, PATIENCE, REPOSITORY


def test_the_tour_shows_a_cancel_and_a_reattach(moorage):
    tour = REPOSITORY / "examples" / "tour" / "tour.py"
    env = moorage.env | {"PYTHONPATH": str(REPOSITORY / "tests"), "MOORAGE_BINARY": BINARY}
    output = subprocess.check_output([sys.executable, tour], env=env, text=True, timeout=PATIENCE)
    assert "ABORTED" in output
    assert "r1 succeeded" in output
    assert output.endswith("Spark jobs started: 1. Jobs left running: 0.\n")
