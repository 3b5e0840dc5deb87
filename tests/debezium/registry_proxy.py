"""Stands in front of Apicurio Registry, for what only Confluent's registry can do.

Usage: registry_proxy.py REGISTRY_PORT PORT TLS_PORT CERTIFICATE KEY

On TLS_PORT, a client must show that certificate. Orders are posted to /order:

    refuse PATTERN CODE   answers with the registry's error CODE if "METHOD PATH" matches PATTERN
    route PATH OTHER      answers PATH as the registry answers OTHER: for contexts and GUIDs
    answer PATH JSON      answers PATH with JSON
    require NAME VALUE    answers 401 to requests without that header
    heal                  forgets all orders
"""

import http.client
import json
import re
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

registry_port, port, tls_port = map(int, sys.argv[1:4])
orders = {"refuse": {}, "route": {}, "answer": {}, "require": {}}


def take_order(text):
    if text == "heal":
        for given in orders.values():
            given.clear()
    else:
        verb, subject, value = text.split(" ", 2)
        orders[verb][subject] = value
    return 200, b""


def refusal(code):
    return int(code[:3]), json.dumps({"error_code": int(code), "message": "refused"}).encode()


class Handler(BaseHTTPRequestHandler):
    def answer(self, body):
        if self.path == "/order":
            return take_order(body.decode())
        if any(self.headers[name] != value for name, value in orders["require"].items()):
            return refusal("401")
        for pattern, code in orders["refuse"].items():
            if re.search(pattern, f"{self.command} {self.path}"):
                return refusal(code)
        if self.path in orders["answer"]:
            return 200, orders["answer"][self.path].encode()
        path = "/apis/ccompat/v6" + orders["route"].get(self.path, self.path)
        # Apicurio takes the default "{}" of a string for an object, unless it is spelled otherwise.
        body = body.replace(rb"\"{}\"", rb"\"\\u007b}\"")
        headers = {"Content-Type": self.headers["Content-Type"]} if body else {}
        connection = http.client.HTTPConnection("127.0.0.1", registry_port)
        connection.request(self.command, path, body or None, headers)
        reply = connection.getresponse()
        return reply.status, reply.read()

    def serve(self):
        status, body = self.answer(self.rfile.read(int(self.headers["Content-Length"] or 0)))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = serve


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(*sys.argv[4:6])
context.load_verify_locations(sys.argv[4])
context.verify_mode = ssl.CERT_REQUIRED
secured = ThreadingHTTPServer(("127.0.0.1", tls_port), Handler)
secured.socket = context.wrap_socket(secured.socket, server_side=True)
threading.Thread(target=secured.serve_forever, daemon=True).start()
ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
