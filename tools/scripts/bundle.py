"""auditwheel, but bundling libX11 too. Debian's OpenCV needs it, and a bare system has none."""

import json
import sys
import tempfile
from pathlib import Path

from auditwheel import main, policy
from auditwheel.libc import Libc

policies = json.loads(policy._POLICY_JSON_MAP[Libc.GLIBC].read_text())
for entry in policies:
    entry["lib_whitelist"] = [name for name in entry["lib_whitelist"] if name != "libX11.so.6"]
with tempfile.TemporaryDirectory() as folder:
    policy._POLICY_JSON_MAP[Libc.GLIBC] = path = Path(folder, "policy.json")
    path.write_text(json.dumps(policies))
    sys.exit(main.main())
