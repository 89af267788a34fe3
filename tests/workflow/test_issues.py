import io
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossfix.core.errors import InputError
from crossfix.delivery.forges import client, read_issue
from crossfix.delivery.forges.sites import known_sites, parse_issue_url, parse_remote, signed_in
from tests.workflow.standins import TOKEN


@pytest.fixture
def waits(monkeypatch):
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr(client, "sleep", sleep)
    return asked


@pytest.mark.parametrize(
    "text", ["Typo in README.md", "KeyError", "/api/users gives 500", "np.mean([])", "x " * 5000]
)
async def test_text_is_taken_as_it_is(text):
    issue = await read_issue(text)
    assert (issue.text, issue.url) == (text.strip(), None)


@pytest.mark.parametrize("data", [b"a\n\xc3\xa9\n", b"\xef\xbb\xbf\r\na\r\n\xc3\xa9\r\n\r\n"])
async def test_a_file_or_standard_input_reads_the_same_however_saved(data, tmp_path, monkeypatch):
    (tmp_path / "bug é.md").write_bytes(data)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert (await read_issue(str(tmp_path / "bug é.md"))).text == "a\né"
    assert (await read_issue("-")).text == "a\né"


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b" \n", "empty"), (b"\x89PNG", "UTF-8"), (b"a\0", "UTF-8"), (b"x" * 2_000_001, "2 MB")],
    ids=["empty", "image", "nul", "huge"],
)
async def test_a_bad_file_is_refused(data, cause, tmp_path):
    (tmp_path / "bug.md").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        await read_issue(tmp_path / "bug.md")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("", "empty"),
        (".", "folder"),
        ("isue.md", "no file"),
        ("bugs/12", "no file"),
        ("./my bug.txt", "no file"),
        ("#12", "whole URL"),
        ("http://127.0.0.1:1/a/b/pull/3", "not an issue's URL"),
        ("http://me:pw@127.0.0.1:1/a/b/issues/3", "password"),
    ],
)
async def test_what_cannot_be_an_issue_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        await read_issue(source)


async def test_every_page_of_comments_arrives_in_order(forge):
    forge.private, forge.comments = True, [f"note {number}" for number in range(230)]
    issue = await read_issue(forge.issue_url + "?x=1#note_3")
    comments = [f"## Comment by user\n\n{text}" for text in forge.comments]
    assert issue.text == "\n\n".join(["# mean([]) crashes", "It should be 0.", *comments])
    assert issue.url == forge.issue_url


async def test_a_nul_in_a_comment_does_not_block_the_issue(forge):
    forge.comments = ["a\0b"]
    assert (await read_issue(forge.issue_url)).text.endswith("a\ufffdb")


async def test_a_transferred_issue_is_followed(github):
    github.private, github.comments = True, ["more"]
    github.moved = {"/api/v3/repos/acme/old/issues/3": "/api/v3/repos/acme/widgets/issues/7"}
    issue = await read_issue(f"{github.url}/acme/old/issues/3")
    assert issue.text.endswith("more")
    assert issue.url == github.issue_url


async def test_no_token_follows_a_redirect_or_a_link_to_another_site(forge, elsewhere):
    forge.answers = [
        (301, {}, {"Location": f"{elsewhere.url}/api/v3/repos/acme/widgets/issues/7"}),
        (200, [], {"Link": f'<{elsewhere.url}/more>; rel="next"'}),
    ]
    elsewhere.answers = [(200, {"title": "moved"}, {}), (200, [], {})]
    await read_issue(forge.issue_url)
    assert len(elsewhere.seen) == 2
    assert TOKEN in str(forge.seen[0])
    assert TOKEN not in str(elsewhere.seen)


async def test_no_token_goes_to_a_site_that_it_is_not_for(github, gitlab, elsewhere, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    await read_issue(elsewhere.issue_url)
    assert elsewhere.seen
    assert TOKEN not in str(elsewhere.seen)


def test_an_enterprise_servers_token_is_not_for_the_public_site(monkeypatch):
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://git.example")
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    monkeypatch.setenv("PATH", "")
    own = signed_in(parse_issue_url("http://git.example/a/b/issues/1").project.site)
    assert (own.api, own.token) == ("https://git.example/api/v3", TOKEN)
    assert signed_in(parse_issue_url("https://github.com/a/b/issues/1").project.site).token is None


def test_the_login_of_gh_is_asked_for_without_other_sites_tokens(tmp_path, monkeypatch):
    (tmp_path / "gh").write_text('#!/bin/sh\necho "${GH_ENTERPRISE_TOKEN:-$3}"\n')
    (tmp_path / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", TOKEN)
    site = parse_issue_url("https://git.example/a/b/issues/1").project.site
    assert signed_in(site).token == "--hostname=git.example"


async def test_rate_limits_are_waited_out(forge, waits):
    reset = int(time.time()) + 100
    forge.answers = [
        (429, {}, {"Retry-After": 7}),
        (403, {}, {"x-ratelimit-remaining": 0, "x-ratelimit-reset": reset}),
        (429, {}, {"RateLimit-Reset": reset}),
    ]
    assert (await read_issue(forge.issue_url)).text.startswith("# mean")
    assert waits == [7, pytest.approx(100, abs=30), pytest.approx(100, abs=30)]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((403, {}, {"retry-after": 3000}), "rate limit is used up, so wait 51 min"),
        ((403, {}, {"x-ratelimit-remaining": 9, "x-ratelimit-reset": 1}), "token is valid"),
        ((410, {"message": "This issue was deleted"}, {}), "410.*was deleted"),
        ((200, b"<html>Sign in</html>", {}), "sign-in page"),
        ((200, {"title": "t", "pull_request": {}}, {}), "is a pull request"),
    ],
)
async def test_a_refusal_is_explained_without_waiting(answer, cause, github, waits):
    github.answers = [answer]
    with pytest.raises(InputError, match=cause):
        await read_issue(github.issue_url)
    assert not waits


async def test_gitlab_needs_a_token_only_if_there_are_comments(gitlab, monkeypatch):
    monkeypatch.delenv("GITLAB_TOKEN")
    assert (await read_issue(gitlab.issue_url)).text.endswith("It should be 0.")
    gitlab.comments = ["more"]
    with pytest.raises(InputError, match="set GITLAB_TOKEN"):
        await read_issue(gitlab.issue_url)


@pytest.mark.parametrize(
    ("url", "api", "path"),
    [
        ("https://www.GitHub.com/a/b.js/issues/5/", "https://api.github.com", "a/b.js"),
        ("https://x.ghe.com/a/b/issues/5", "https://api.x.ghe.com", "a/b"),
        ("https://gitlab.com/a/b/issues/5", "https://gitlab.com/api/v4", "a/b"),
        ("https://code.example/a/b/c/-/work_items/5", "https://code.example/api/v4", "a/b/c"),
        ("https://lab.example/git/a/b/-/issues/5", "https://lab.example/git/api/v4", "a/b"),
    ],
)
def test_issue_urls(url, api, path, monkeypatch):
    monkeypatch.setenv("GITLAB_HOST", "lab.example/git")
    address = parse_issue_url(url)
    assert (address.project.site.api, address.project.path, address.number) == (api, path, 5)


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("git@github.com:a/b.git", "a/b"),
        ("ssh://git@gitlab.com:2222/a/b/c.git", "a/b/c"),
        ("https://me:pw@github.com/a/b/", "a/b"),
        ("https://github.com.example/a/b", None),
        ("../bare.git", None),
    ],
)
def test_remote_urls(url, path):
    project = parse_remote(url, known_sites())
    assert (project and project.path) == path


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"ab/.:@[%?#-1", "/issues/1", "/-", "/..", "%2F"])).map("".join))
def test_any_url_is_refused_or_has_a_plain_address(rest):
    with suppress(InputError):
        address = parse_issue_url(f"https://{rest}/issues/1")
        assert parse_issue_url(address.url) == address
        assert not {"", ".", ".."} & set(address.project.path.split("/"))
