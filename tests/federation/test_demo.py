import re
import subprocess

import pytest

from scheduler.sandbox import BERTH


@pytest.mark.cluster
def test_the_demo_carries_a_deployment_to_a_member_and_undoes_its_drift():
    done = subprocess.run([*BERTH, "demo", "--federation"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert re.search(r"^west +Deployment \S+ +3 +eu\.example\.com/shop/web:1\.4", done.stdout, re.M)
    assert "set it back to 3" in done.stdout
