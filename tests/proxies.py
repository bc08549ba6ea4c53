"""A proxy that speaks HTTP and SOCKS5, and relays only to loopback."""

import contextlib
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit


class Relay(socketserver.StreamRequestHandler):
    rbufsize = 0

    def handle(self):
        with contextlib.suppress(OSError):
            is_socks = self.request.recv(1, socket.MSG_PEEK) == b"\x05"
            port, opening = self.socks() if is_socks else self.http()
            with socket.create_connection(("127.0.0.1", port)) as server:
                server.sendall(opening)
                peer = {server: self.request, self.request: server}
                while ready := select.select(list(peer), [], [], 10)[0]:
                    if not (data := ready[0].recv(65536)):
                        return
                    peer[ready[0]].sendall(data)

    def socks(self):
        read = self.rfile.read
        read(read(2)[1])
        self.wfile.write(b"\x05\x00")
        is_name = read(4)[3] == 3
        host = read(read(1)[0]).decode() if is_name else socket.inet_ntoa(read(4))
        port = int.from_bytes(read(2))
        self.server.log.append((f"socks {host}:{port}", None))
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return port, b""

    def http(self):
        method, target, _ = self.rfile.readline().decode().split()
        headers = dict(
            line.decode().strip().split(": ", 1) for line in iter(self.rfile.readline, b"\r\n")
        )
        self.server.log.append((target, headers.pop("Proxy-Authorization", None)))
        if method == "CONNECT":
            self.wfile.write(b"HTTP/1.1 200 Connected\r\nX-Proxy: yes\r\n\r\n")
            return int(target.rpartition(":")[2]), b""
        lines = [f"{name}: {value}" for name, value in (headers | {"Connection": "close"}).items()]
        head = "\r\n".join([f"{method} /{target.split('/', 3)[3]} HTTP/1.1", *lines, "", ""])
        return urlsplit(target).port, head.encode()


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Relay)
        self.log = []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
