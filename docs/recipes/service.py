"""Serve a frozen model over HTTP, to this machine only: python service.py MODEL [PORT]

POST a JSON list of rows. Put a proxy in front for other machines, TLS and passwords.
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import deliverycli
from deliverycli.errors import Failure

MOST_BYTES = 10_000_000
model = deliverycli.load(sys.argv[1])


class Handler(BaseHTTPRequestHandler):
    timeout = 30  # seconds, so that a silent client cannot hold up the others

    def do_POST(self):
        try:
            if not 0 < (length := int(self.headers.get("Content-Length", 0))) <= MOST_BYTES:
                raise ValueError(f"send between 1 and {MOST_BYTES} bytes of JSON")
            found = model.predict(json.loads(self.rfile.read(length)))
            status, answer = 200, found.astype(object).where(found.notna(), None).to_dict("records")
        except (Failure, ValueError) as error:
            status, answer = 400, {"error": str(error)}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


server = HTTPServer(("127.0.0.1", int(sys.argv[2]) if sys.argv[2:] else 8000), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)  # noqa: T201
server.serve_forever()
