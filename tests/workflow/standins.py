"""Loopback stand-ins for GitHub and GitLab, with their documented paging, redirects and limits."""

import json
import os
import re
import threading
from base64 import b64decode
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import check_output
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "secret-token-123"


@dataclass
class Seen:
    method: str
    path: str
    query: dict
    headers: dict
    body: dict | None


class StandIn:
    """`answers` are sent first, one for each request: (status, body, headers)."""

    def __init__(self):
        self.seen, self.answers, self.requests = [], [], []
        self.title, self.body, self.comments = "mean([]) crashes", "It should be 0.", []
        self.commits, self.review = {}, []
        """Of the first pull request: its head and base; its comments, as (text, path, open)."""
        self.moved, self.private, self.fork, self.remote = {}, False, None, None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _handler(self):
        site = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                parts = urlsplit(self.path)
                data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                query = dict(parse_qsl(parts.query))
                if ".git/" in parts.path:
                    return self.send(*site.git(self.command, parts, headers, data))
                seen = Seen(self.command, parts.path, query, headers, json.loads(data or "null"))
                site.seen.append(seen)
                return self.send(*(site.answers.pop(0) if site.answers else site._answer(seen)))

            def send(self, status, body, extra):
                payload = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(payload), **extra}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(payload)

            do_GET = do_POST = do_PUT = do_PATCH = answer  # noqa: N815

            def log_message(self, *args):
                pass

        return Handler

    def _answer(self, seen):
        for old, new in self.moved.items():
            if seen.path.startswith(old):
                location = f"{new}{seen.path.removeprefix(old)}?{urlencode(seen.query)}"
                return 301, {"message": "Moved Permanently"}, {"Location": location}
        if not self.signed(seen) and (self.private or seen.method != "GET"):
            return 404, {"message": "Not Found"}, {}
        return self.route(seen) or (404, {"message": "Not Found"}, {})

    def git(self, method, url, headers, data):
        """Serves the bare repository `self.remote` to whoever gives the token as a password."""
        if not b64decode(headers.get("authorization", "")[6:]).endswith(f":{TOKEN}".encode()):
            return 401, b"", {"WWW-Authenticate": 'Basic realm="git"'}
        request = {
            "GIT_PROJECT_ROOT": str(self.remote),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "job",
            "REQUEST_METHOD": method,
            "PATH_INFO": url.path.partition(".git")[2],
            "QUERY_STRING": url.query,
            "CONTENT_TYPE": headers.get("content-type", ""),
        }
        answer = check_output(["git", "http-backend"], input=data, env=os.environ | request)
        head, _, body = answer.partition(b"\r\n\r\n")
        return 200, body, dict(line.split(": ", 1) for line in head.decode().splitlines())

    def page(self, seen, items, default_size):
        size = min(int(seen.query.get("per_page", default_size)), 100)
        page = int(seen.query.get("page", 1))
        headers = {}
        if page * size < len(items):
            query = urlencode(seen.query | {"page": page + 1})
            headers["Link"] = f'<{self.url}{seen.path}?{query}>; rel="next"'
        return 200, items[(page - 1) * size : page * size], headers


class GitHub(StandIn):
    drafts = True
    project = "acme/widgets"

    @property
    def issue_url(self):
        return f"{self.url}/{self.project}/issues/7"

    @property
    def env(self):
        return {"GH_HOST": self.url, "GH_ENTERPRISE_TOKEN": TOKEN}

    def signed(self, seen):
        return seen.headers.get("authorization") == f"Bearer {TOKEN}"

    def route(self, seen):
        name, rest = re.fullmatch(r"/api/v3/repos/([^/]+/[^/]+)(.*)", seen.path).groups()
        if rest == "":
            parent = {"parent": {"full_name": self.project}} if name == self.fork else {}
            return 200, {"full_name": name, "default_branch": "main", **parent}, {}
        if name != self.project:
            return None
        if rest == "/issues/7":
            return 200, {"title": self.title, "body": self.body, "html_url": self.issue_url}, {}
        if rest == "/issues/7/comments":
            comments = [{"user": {"login": "user"}, "body": text} for text in self.comments]
            return self.page(seen, comments, 30)
        if seen.method == "GET" and re.match("/(pulls|issues)/1", rest):
            return self.first_pull(seen, rest)
        return self.pulls(seen, rest) if rest.startswith("/pulls") else None

    def first_pull(self, seen, rest):
        if rest == "/pulls/1":
            return 200, {end: {"sha": sha, "ref": "main"} for end, sha in self.commits.items()}, {}
        place = {None: "/pulls/1/reviews"}
        said = [
            {"user": {"login": "user"}, "body": text}
            | ({"path": path, "line": 1 if stands else None} if path else {"state": "COMMENTED"})
            for text, path, stands in self.review
            if rest == place.get(path, "/pulls/1/comments")
        ]
        return self.page(seen, said, 30)

    def pulls(self, seen, rest):
        if seen.method == "GET":
            same = [pull for pull in self.requests if pull["label"] == seen.query["head"]]
            return self.page(seen, same, 30)
        if seen.method == "PATCH":
            pull = self.requests[int(rest.rpartition("/")[2]) - 1]
            pull.update(seen.body)
            return 200, pull, {}
        head = seen.body["head"]
        label = head if ":" in head else f"{self.project.partition('/')[0]}:{head}"
        problem = None
        if seen.body["draft"] and not self.drafts:
            problem = "Draft pull requests are not supported in this repository."
        if any(pull["label"] == label for pull in self.requests):
            problem = f"A pull request already exists for {label}."
        if problem:
            return 422, {"message": "Validation Failed", "errors": [{"message": problem}]}, {}
        number = len(self.requests) + 1
        url = f"{self.url}/{self.project}/pull/{number}"
        self.requests.append(seen.body | {"label": label, "number": number, "html_url": url})
        return 201, self.requests[-1], {}


class GitLab(StandIn):
    project = "acme/tools/widgets"

    @property
    def issue_url(self):
        return f"{self.url}/{self.project}/-/issues/7"

    @property
    def env(self):
        return {"GITLAB_HOST": self.url, "GITLAB_TOKEN": TOKEN}

    def signed(self, seen):
        return seen.headers.get("private-token") == TOKEN

    def route(self, seen):
        name, rest = re.fullmatch(r"/api/v4/projects/([^/]+)(.*)", seen.path).groups()
        name = name.replace("%2F", "/")
        home = {"id": 1, "path_with_namespace": self.project, "default_branch": "main"}
        fork = {"id": 2, "path_with_namespace": name, "forked_from_project": home}
        project = {self.project: home, self.fork: fork}.get(name)
        if project is None:
            return None
        if rest == "":
            return 200, project, {}
        if rest == "/issues/7":
            issue = {"title": self.title, "description": self.body, "web_url": self.issue_url}
            return 200, issue | {"user_notes_count": len(self.comments)}, {}
        if rest == "/issues/7/notes":
            return self.notes(seen)
        if (seen.method, rest) == ("GET", "/merge_requests/1"):
            refs = {f"{end}_sha": sha for end, sha in self.commits.items()}
            return 200, {"target_branch": "main", "diff_refs": refs}, {}
        if rest == "/merge_requests/1/notes":
            said = [
                {"author": {"username": "user"}, "body": text, "resolved": not stands}
                | {"position": path and {"new_path": path, "new_line": 1}}
                for text, path, stands in self.review
            ]
            return self.page(seen, said, 20)
        return self.merges(seen, project, rest) if rest.startswith("/merge_requests") else None

    def notes(self, seen):
        if not self.signed(seen):
            return 401, {"message": "401 Unauthorized"}, {}
        notes = [
            {"body": "added a label", "system": True},
            {"body": "for staff only", "internal": True},
            *({"author": {"username": "user"}, "body": text} for text in self.comments),
        ]
        ordered = notes if seen.query.get("sort") == "asc" else notes[::-1]
        status, items, link = self.page(seen, ordered, 20)
        following = int(seen.query.get("page", 1)) + 1 if link else ""
        return status, items, link | {"X-Next-Page": following}

    def merges(self, seen, project, rest):
        if seen.method == "PUT":
            merge = self.requests[int(rest.rpartition("/")[2]) - 1]
            merge.update(seen.body)
            return 200, merge, {}
        branch = (seen.body or seen.query)["source_branch"]
        same = [merge for merge in self.requests if merge["source_branch"] == branch]
        if seen.method == "GET":
            return self.page(seen, same, 20)
        if any(merge["source_project_id"] == project["id"] for merge in same):
            return 409, {"message": ["Another open merge request already exists"]}, {}
        number = len(self.requests) + 1
        url = f"{self.url}/{self.project}/-/merge_requests/{number}"
        own = {"iid": number, "web_url": url, "source_project_id": project["id"]}
        self.requests.append(seen.body | own)
        return 201, self.requests[-1], {}
