"""The console's files, which need no browser."""

import pytest
from click.testing import CliRunner

from storystate.console.install_monaco import install
from tests.harness.clients import Api, problem


@pytest.fixture
def files(deployment):
    return Api(deployment.url, None, "/console")


def test_the_page_is_public_and_allows_only_its_own_files(files):
    page = files.get()
    assert page.headers["content-type"] == "text/html; charset=utf-8"
    policy = page.headers["content-security-policy"]
    assert {"default-src 'self'", "frame-ancestors 'none'", "trusted-types 'none'"} <= set(policy.split("; "))
    assert "unsafe" not in policy


def test_an_unchanged_file_is_not_sent_again(files):
    first = files.get("/main.js")
    assert first.headers["content-type"].startswith("text/javascript")
    again = files.request("GET", "/main.js", headers={"If-None-Match": first.headers["etag"]})
    assert (again.status_code, again.content) == (304, b"")


@pytest.mark.parametrize("path", ["/absent.js", "/css", "/..%2F__init__.py", "/%00", "/" + "x" * 5000], ids=len)
def test_other_paths_are_not_found(files, path):
    problem(files.get(path), 404)


def test_the_installer_refuses_a_tarball_that_is_not_monaco(tmp_path):
    (tmp_path / "other.tgz").write_bytes(b"something else")
    result = CliRunner().invoke(install, [str(tmp_path / "other.tgz")])
    assert result.exit_code == 1
    assert "checksum" in result.output
