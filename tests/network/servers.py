"""Servers of the tests' own, on loopback."""

import hashlib
import socket
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from sentinel_client.network import relay


class Server(ThreadingHTTPServer):
    """Serves a folder. It also plays the person's own proxy: it answers for any name, and tunnels to `beyond`."""

    request_queue_size = 512

    def __init__(self, folder, certificate=None):
        super().__init__(("127.0.0.1", 0), lambda *arguments: _Handler(*arguments, directory=folder))
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests, self.beyond = [], None
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def asked(self):
        return [f"{each.command} {each.path}" for each in self.requests]

    def handle_error(self, *_):
        """Some tests hang up on purpose."""

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def parse_request(self):
        if understood := super().parse_request():
            self.server.requests.append(_Request(self.command, self.path, self.headers))
        return understood

    def translate_path(self, path):
        return super().translate_path(urlsplit(path).path)

    def do_GET(self):
        if self.path.endswith("/chunked"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
        else:
            super().do_GET()

    def do_POST(self):
        """Answers with the hash of the body."""
        digest = hashlib.sha256()
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                digest.update(self.rfile.read(size + 2)[:-2])
        else:
            digest.update(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 64\r\n\r\n" + digest.hexdigest().encode())

    def do_CONNECT(self):
        if not self.server.beyond:
            self.send_error(407)
            return
        with socket.socket() as beyond:
            beyond.connect(self.server.beyond.server_address)
            self.wfile.write(b"HTTP/1.1 200 Fine\r\n\r\n")
            relay.join(self.connection, beyond)
        self.close_connection = True

    def log_message(self, *_):
        pass


class _Request:
    def __init__(self, command, path, headers):
        self.command, self.path, self.headers = command, path, headers


def make_certificate(file, *names):
    """One file with a key and a certificate that is its own authority."""
    request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    alternatives = ",".join(["IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
    options = ["-addext", f"subjectAltName={alternatives}", "-keyout", file, "-out", file]
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    return file


def read_all(connection):
    received = b""
    with suppress(ConnectionResetError):
        while more := connection.recv(1 << 16):
            received += more
    return received
