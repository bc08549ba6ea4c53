"""Real servers, each on a free loopback port, started and stopped by the tests."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.helpers import need_module, need_program, wait_until
from tests.web import free_port


def is_listening(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class Server:
    process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def start(self):
        self.process = subprocess.Popen(
            self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **self.options
        )
        wait_until(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None, f"{self.command} ended"

    options = {}  # noqa: RUF012
    stop_signal = 9

    def is_ready(self):
        return is_listening(self.port)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()


class Redis(Server):
    def __init__(self, folder, *options):
        need_module("redis", "redis")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        program = need_program("redis-server", "redis-server")
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder)]
        self.command = [program, *place, "--save", "", *map(str, options)]

    def client(self):
        import redis

        return redis.Redis.from_url(self.url)


class Nginx(Server):
    def __init__(self, folder, server_block):
        self.port = free_port()
        block = server_block.replace("PORT", str(self.port))
        scratch = "".join(
            f"{kind}_temp_path {folder}/t;"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/pid; events {{}} "
            "http "
            f"{{ access_log off; {scratch} server {{ {block} }} }}"
        )
        program = need_program("nginx", "nginx-light")
        self.command = [program, "-e", folder / "error.log", "-c", folder / "nginx.conf"]


class Postgres(Server):
    stop_signal = 2  # its "fast shutdown"

    def __init__(self):
        need_module("psycopg", "postgres")
        initdb = need_program("initdb", "postgresql", *Path("/usr/lib/postgresql").glob("*/bin"))
        self.folder, self.port = tempfile.mkdtemp(), free_port()
        self.options = {"cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(self.folder, "nobody")
            self.options["user"] = "nobody"
        Path(self.folder, "password").write_text("s3cret")
        setup = [initdb, "-D", "data", "-U", "crawler", "--pwfile=password", "-A", "password"]
        subprocess.run(
            [*setup, "-E", "UTF8", "--locale=C", "--no-sync"],
            check=True,
            capture_output=True,
            **self.options,
        )
        program = Path(initdb).resolve().with_name("postgres")
        self.command = [
            program,
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
            "-F",
        ]
        self.url = f"postgresql://crawler:s3cret@127.0.0.1:{self.port}/postgres"

    def is_ready(self):
        import psycopg

        with contextlib.suppress(psycopg.OperationalError):
            return self.query("SELECT 1")

    def query(self, sql):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as db:
            cursor = db.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)
