"""A web server on this machine that misbehaves on request, and archives for it to serve."""

import io
import stat
import tarfile
import threading
import zipfile
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Host(ThreadingHTTPServer):
    """Serves `files`. Each request takes the next of `moods`, and `usual` once those are spent."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.moods, self.usual = {}, [], "well"
        self.requests = []
        """Each request's file, and the byte that it asked to start from."""
        self.closing = threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, name = self.server, self.path.removeprefix("/moved")[1:]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        host.requests.append((name, start))
        mood = host.moods.pop(0) if host.moods else host.usual
        body = host.files.get(name)
        if isinstance(mood, int) or body is None:
            return self._answer(404 if body is None else mood)
        if mood == "redirect":
            return self._answer(302, Location=f"/moved/{name}")
        if mood == "page":
            return self._answer(200, b"\n<!DOCTYPE html><title>Too many requests</title>")
        if mood == "junk":
            return self._answer(200, b'{"error": "quota"}')
        if mood == "no range" or not start:
            return self._answer(200, body, mood)
        if start >= len(body):
            return self._answer(416)
        self._answer(206, body[start:], mood, **{"Content-Range": f"bytes {start}-{len(body) - 1}/{len(body)}"})

    def _answer(self, status, body=b"", mood="well", **headers):
        self.send_response(status)
        for name, value in ({} if mood == "endless" else {"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(
                {"cut": body[: len(body) // 2], "stall": body[: len(body) // 2], "endless": body * 3}.get(mood, body)
            )
        if mood == "stall":
            self.server.closing.wait(30)

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    with Host() as host:
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        try:
            yield host
        finally:
            host.closing.set()
            host.shutdown()


def tar_of(files, compression=""):
    """`files` maps a name to its bytes, or to a tar type and the name that a link leads to."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=f"w:{compression}") as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                info.type, info.linkname, content = *content, b""
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def zip_of(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as zipped:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            if isinstance(content, tuple):
                info.external_attr, content = stat.S_IFLNK << 16, content[1]
            zipped.writestr(info, content, zipfile.ZIP_DEFLATED)
    return packed.getvalue()
