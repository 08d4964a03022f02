"""Schemathesis, against a service that has a stream in its buffer.

For a longer search, set SCHEMATHESIS_EXAMPLES.
"""

import os
import subprocess
import sys

import pytest

from support.service import onboard

# A request can fit the description and still be refused: its window may be too large or not
# there, and its bytes may be no tile or model.
SETTINGS = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "404", "409", "410", "413", "425"]
[checks.negative_data_rejection]
expected-statuses = ["400", "404", "405", "406", "413", "415", "422"]
[[operations]]
include-name = ["POST /v1/context", "POST /v1/stim", "PUT /v1/model"]
checks.positive_data_acceptance.expected-statuses = ["2xx", "404", "410", "413", "422", "425"]
"""


@pytest.mark.slow
def test_every_answer_fits_the_description(model_path, survey, flight, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    with onboard(model_path, survey) as pair:
        pair.fly(flight)
        words = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{pair.client.base_url}openapi.json",
        ]
        words += ["--exclude-path", "/v1/feed", "--seed", "1"]  # the feed never ends
        words += ["--max-examples", os.environ.get("SCHEMATHESIS_EXAMPLES", "10")]
        words += ["--checks", "all"]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=1800)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " passed" in done.stdout
