"""As much of S3 as writers that race need, for tests that make more requests than moto can answer in time."""

import hashlib
import http.server
import re
import threading
from urllib.parse import parse_qs, unquote, urlsplit
from xml.sax.saxutils import escape

from remote_servers import Server


class QuickS3(Server):
    """One bucket in memory, with ranges, conditions and listings. It notes who signs, and checks nothing."""

    def __init__(self):
        super().__init__(Handler)
        self.objects, self.signers, self.lock = {}, [], threading.Lock()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def log_message(self, *_):
        pass

    def handle_any(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            self.server.signers += re.findall(
                r"Credential=(\w+)/\d+/([\w-]+)", self.headers.get("Authorization", "")
            )
            status, headers, body = self.answer(sent, self.server.objects)
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_DELETE = handle_any

    def answer(self, sent, objects):
        url = urlsplit(self.path)
        if "list-type" in (query := parse_qs(url.query)):
            return 200, {}, listing(objects, query.get("prefix", [""])[0], "delimiter" in query)
        key = unquote(url.path).split("/", 2)[2]
        value = objects.get(key)
        if value is None and (self.command != "PUT" or "If-Match" in self.headers):
            return 404, {}, b"<Error><Code>NoSuchKey</Code></Error>"
        if value is not None and (
            "If-None-Match" in self.headers or self.headers.get("If-Match", tag(value)) != tag(value)
        ):
            return 412, {}, b"<Error><Code>PreconditionFailed</Code></Error>"
        if self.command == "PUT":
            objects[key] = sent
            return 200, {"ETag": tag(sent)}, b""
        if self.command == "DELETE":
            del objects[key]
            return 204, {}, b""
        headers = {"ETag": tag(value), "Last-Modified": "Mon, 01 Jan 2001 00:00:00 GMT"}
        if not (wanted := re.fullmatch(r"bytes=(\d*)-(\d+)", self.headers.get("Range", ""))):
            return 200, headers, value
        span = range(len(value))[
            slice(int(wanted[1]), int(wanted[2]) + 1) if wanted[1] else slice(-int(wanted[2]), None)
        ]
        headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{len(value)}"
        return 206, headers, value[span.start : span.stop]


def tag(value):
    return f'"{hashlib.md5(value).hexdigest()}"'


def listing(objects, prefix, is_shallow):
    entries = {}
    for key in sorted(key for key in objects if key.startswith(prefix)):
        name, slash, _ = key.removeprefix(prefix).partition("/")
        if slash and is_shallow:
            entries[f"<CommonPrefixes><Prefix>{escape(prefix + name)}/</Prefix></CommonPrefixes>"] = None
        else:
            facts = f"<Size>{len(objects[key])}</Size><LastModified>2001-01-01T00:00:00Z</LastModified>"
            entries[f"<Contents><Key>{escape(key)}</Key>{facts}</Contents>"] = None
    return f"<ListBucketResult>{''.join(sorted(entries))}</ListBucketResult>".encode()
