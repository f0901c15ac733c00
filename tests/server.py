"""A real HTTP server on loopback, with a model behind it."""

import base64
import json
import threading
import time
from contextlib import contextmanager, suppress
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ubias_mm.datasets.images import ImageFile


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, kind = self.server, self.headers["Content-Type"]
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if kind == "application/json":
            body = base64.b64decode(json.loads(body)["file"])
        elif kind != "image/png":
            form = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body)
            body = form.get_payload(0).get_payload(decode=True)
        server.requests.append((time.monotonic(), self.headers))
        fault = server.fault(len(server.requests))
        if fault == "hang":
            time.sleep(0.5)
        if fault == "trickle":
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\nX-Slow: ")
                for _ in range(100):
                    self.wfile.write(b"a")
                    time.sleep(0.05)
        if fault in ("die", "hang", "trickle"):
            return
        status, headers, reply = fault or (200, {}, None)
        if reply is None:
            reply = json.dumps(server.model(ImageFile.decode(body, "upload").pixels)).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@contextmanager
def serve(model, fault=lambda number: None):
    """`fault(n)` gives request n None, "die", "hang", "trickle" or (status, headers, body)."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.model, server.fault, server.requests = model, fault, []
        server.url = f"http://127.0.0.1:{server.server_port}/predict"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
