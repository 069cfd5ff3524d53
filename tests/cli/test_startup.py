"""The command line's quick imports leave every module usable."""

import subprocess
import sys

SCRIPT = """
import gc, inspect, sys
from tfcf.cli import startup

startup._UNUSED_BY_TRAINING = ("xml.sax", "wsgiref.util", "not_installed.part")
with startup.quick_imports():
    import xml.sax as sax
    from wsgiref.util import is_hop_by_hop
    inspect.stack()
assert "xml.sax.handler" not in sys.modules and "not_installed.part" not in sys.modules
assert is_hop_by_hop("Connection") and gc.isenabled()
import xml.sax
assert xml.sax.__file__ and sax.parse is xml.sax.parse
print("usable")
"""


def test_a_deferred_module_loads_when_it_is_used():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.stdout == "usable\n", done.stderr
