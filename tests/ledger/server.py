"""A git host on the loopback address, which can be told to misbehave."""

import os
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

WRITER, READER = "Bearer may-write", "Bearer may-read"


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        host, address = self.server, urlsplit(self.path)
        host.proxied.append(bool(address.netloc))  # a proxy is asked for a whole address
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_push = "git-receive-pack" in self.path
        if host.down:
            return self.send_error(503)
        if self.headers.get_all("Authorization") not in ([[WRITER]] if is_push else [[WRITER], [READER]]):
            return self.send_error(403)
        fault = host.push_faults.pop(0) if is_push and body and host.push_faults else None
        if fault == "lose the request":
            return None
        request = {
            "GIT_PROJECT_ROOT": str(host.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "test",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": address.path,
            "QUERY_STRING": address.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, capture_output=True, env=os.environ | request
        )
        host.down = fault == "lose the answer and go down"
        if not fault:
            length = len(done.stdout.partition(b"\r\n\r\n")[2])
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n" % length + done.stdout)
        return None

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@contextmanager
def serving(root, certificate=None):
    """With `certificate`, a file that holds the key too, it speaks HTTPS."""
    with HTTPServer(("127.0.0.1", 0), Handler) as host:
        host.root, host.down, host.push_faults, host.proxied = root, False, [], []
        host.url = f"{'https' if certificate else 'http'}://127.0.0.1:{host.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            host.socket = context.wrap_socket(host.socket, server_side=True)
        threading.Thread(target=host.serve_forever, args=(0.01,)).start()
        try:
            yield host
        finally:
            host.shutdown()
