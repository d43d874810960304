"""Run the `sh` and `python` blocks of a page of the manual, in order.

As a program, it runs the page that it is given, and writes what each block printed as JSON.
"""

import io
import json
import re
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

# A block, with the `text` block that shows its output.
BLOCK = re.compile(r"(?ms)^```(sh|python)\n(.*?)^```(?:\s*```text\n(.*?)^```)?")


def printed_by(kind, code, variables):
    """A page's Python blocks share their variables."""
    if kind == "python":
        with redirect_stdout(io.StringIO()) as printed:
            exec(code, variables)
        return printed.getvalue()
    # These would run the tests again, or wait for a browser. So they are only started.
    code = re.sub(r"dev (pytest|jupyter lab|zensical)\b.*", r"dev \1 --version", code)
    words = ["bash", "-eo", "pipefail", "-c", code]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


if __name__ == "__main__":
    page, report = map(Path, sys.argv[1:])
    variables = {}
    blocks = BLOCK.findall(page.read_text())
    report.write_text(json.dumps([printed_by(kind, code, variables) for kind, code, _ in blocks]))
