"""A Hub on loopback: one repository, its API, and a second server to which large files are redirected."""

import hashlib
import json
import re
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit

NAME = "me/toy"


@dataclass
class Padded:
    """A file that is zeros after its start, and takes no memory."""

    start: bytes
    size: int

    def __len__(self):
        return self.size

    def __getitem__(self, part):
        return self.start[part].ljust(part.stop - part.start, b"\0")


@dataclass
class Request:
    server: str
    path: str
    query: dict
    token: str | None
    range: tuple[int, int] | None
    sent: int = 0


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int | None = None


def is_large(path):
    return not path.endswith((".json", ".txt", ".md"))


def blob_of(path, content):
    whole = content.start if isinstance(content, Padded) else content
    if is_large(path):
        return hashlib.sha256(whole).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(whole) + whole).hexdigest()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        request = Request(
            self.server.role,
            url.path,
            {name: values[0] for name, values in parse_qs(url.query).items()},
            self.headers.get("Authorization"),
            wanted and (int(wanted[1]), int(wanted[2]) + 1),
        )
        hub.requests.append(request)
        answer = hub.answer(request)
        answer = hub.fault(request, answer) or answer
        body = answer.body[: answer.cut_at]
        request.sent = len(body)
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(answer.body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = answer.cut_at is not None

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, hub, role):
        super().__init__(("127.0.0.1", 0), Handler)
        self.hub, self.role, self.url = hub, role, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, address)


class MockHub:
    def __init__(self):
        self.commits, self.refs, self.requests = {}, {}, []
        self.page_size = 1000
        # Gets each request with its right answer, and may return another.
        self.fault = lambda request, answer: None
        self.api, self.cdn = Server(self, "hub"), Server(self, "cdn")

    def close(self):
        for server in (self.api, self.cdn):
            server.shutdown()
            server.server_close()

    def commit(self, files, ref="main"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit], self.refs[ref] = files, commit
        return commit

    def upload(self, folder):
        """Returns the name of the folder on the Hub."""
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        self.commit({str(path.relative_to(folder)): path.read_bytes() for path in files})
        return f"hf://{NAME}"

    def sent(self, ending=""):
        return sum(request.sent for request in self.requests if request.path.endswith(ending))

    def answer(self, request):
        if request.server == "cdn":
            _, commit, path = request.path.split("/", 2)
            return self.content(request, self.commits[commit][unquote(path)])
        found = re.fullmatch(
            rf"/(?:api/models/{NAME}/(revision|tree)|{NAME}/resolve)/([^/]+)/?(.*)", request.path
        )
        if not found:
            return Answer(401, headers={"X-Error-Message": "Invalid username or password."})
        revision, path = unquote(found[2]), unquote(found[3])
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return Answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        if found[1] == "revision":
            return Answer(body=json.dumps({"id": NAME, "sha": commit}).encode())
        if found[1] == "tree":
            return self.page(request, self.commits[commit])
        if is_large(path):
            signed = f"{self.cdn.url}/{commit}/{quote(path)}?signature=secret{len(self.requests)}"
            return Answer(302, headers={"Location": signed})
        if "moved" not in request.query:
            return Answer(307, headers={"Location": request.path + "?moved=1"})
        return self.content(request, self.commits[commit][path])

    def page(self, request, files):
        first = int(request.query.get("cursor", 0))
        end = first + self.page_size
        entries = [
            {"type": "file", "path": path, "size": len(content)}
            | ({"oid": "0" * 40, "lfs": {"oid": blob}} if is_large(path) else {"oid": blob})
            for path, content in list(files.items())[first:end]
            for blob in [blob_of(path, content)]
        ]
        link = {"Link": f'<{self.api.url}{request.path}?recursive=true&cursor={end}>; rel="next"'}
        return Answer(body=json.dumps(entries).encode(), headers=link if end < len(files) else {})

    def content(self, request, content):
        first, end = request.range
        return Answer(206, content[first:end], {"Content-Range": f"bytes {first}-{end - 1}/{len(content)}"})
