import os

import pytest

from support.commands import hyperswath
from support.service import refusal, serving

TOKEN = "0123456789abcdef"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Host": "site.example", "Origin": "http://site.example"}, 403),
        ({"Host": "127.0.0.1.site.example"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:8"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
    ],
)
def test_only_its_own_host_and_origin_are_served(alone, headers, status):
    for path in ("/", "/v1/status"):
        assert alone.client.get(path, headers=headers).status_code == status


def test_only_the_pages_own_files_are_served(alone):
    assert alone.client.get("/page/main.js").status_code == 200
    for path in ("/page/%2e%2e/app.py", "/page/..%2fapp.py", "/page/%00"):
        assert refusal(alone.client.get(path)) == (404, "not_found")


@pytest.mark.parametrize("source", ["environment", "file"])
def test_a_token_guards_all_but_the_health_check(model_path, tmp_path, source):
    (file := tmp_path / "token").write_text(f"\ufeff{TOKEN}\r\n", "utf-8")
    options, token = (["--token-file", file], "") if source == "file" else ([], TOKEN)
    with serving(model_path, *options, token=token) as service:
        get, right = service.client.get, {"Authorization": f"Bearer {TOKEN}"}
        for path in ("/", "/docs", "/metrics", "/v1/status"):
            for offered in (
                b"",
                b"Bearer",
                b"Bearer \xff",
                b"Basic x",
                f"Bearer {TOKEN}x".encode(),
            ):
                assert refusal(get(path, headers={b"Authorization": offered})) == (401, "no_token")
            assert get(path, headers=right | {"Host": "aircraft:8000"}).status_code == 200
            assert get(path, auth=("anyone", TOKEN)).status_code == 200
        assert get("/", headers=right | {"Origin": "http://site.example"}).status_code == 403
        assert get("/healthz").status_code == 200
        assert get("/openapi.json", headers=right).json()["security"] == [{"token": []}]


def test_it_will_not_start_unsafely_or_on_a_port_in_use(alone, model_path):
    def complaint(token, *options):
        environment = os.environ | {"HYPERSWATH_TOKEN": token}
        return hyperswath("serve", model_path, *options, fails=True, env=environment)

    assert "needs a token" in complaint("", "--host", "0.0.0.0")
    assert "16 or more" in complaint("short")
    assert "Cannot listen" in complaint("", "--port", alone.port)
