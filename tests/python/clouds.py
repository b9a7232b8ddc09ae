"""MinIO and Azurite on loopback, buckets in them, and a proxy that watches and spoils requests."""

import base64
import contextlib
import hmac
import os
import re
import shutil
import socket
import subprocess
import threading
import time
import uuid
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlencode

import pytest
from deltalake import DeltaTable
from pyarrow import fs

INSTALLED = Path(__file__).parents[2] / ".servers"
KEY_ID, SECRET = "bayou-test", "hush-s3-hush"
ACCOUNT, ACCOUNT_KEY = "bayoutest", base64.b64encode(b"hush-azure-hush").decode()


def forget_credentials():
    """No test may find the user's own credentials, or ask a real instance for some."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "IDENTITY_")):
            del os.environ[name]
    os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost"


def export(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def statements(settings):
    return "".join(f"SET {key}=`{value}`;" for key, value in settings.items())


def ask(port, method, path, body=None, headers=None):
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.getheaders(), reply.read()


def program(name, folder):
    found = shutil.which(name) or shutil.which(name, path=INSTALLED / folder)
    if not found:
        give_up = pytest.fail if os.environ.get("BAYOU_REQUIRE_SERVERS") else pytest.skip
        give_up(f"{name} is not installed: run scripts/cloud-servers")
    return found


@contextlib.contextmanager
def running(command, folder, env, health):
    """Yields the port of a server that lives for the block. `command` is a function of it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), **env}
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(command(port), cwd=folder, env=env, stdout=output, stderr=output)
    try:
        while True:
            assert process.poll() is None, log.read_text()
            with contextlib.suppress(ConnectionError):
                if ask(port, "GET", health)[0] < 500:
                    break
            time.sleep(0.1)
        yield port
    finally:
        process.kill()
        process.wait()


def minio(folder):
    server = [program("minio", "minio/bin"), "server", "data"]
    env = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    health = "/minio/health/cluster"
    return running(lambda port: [*server, f"--address=127.0.0.1:{port}"], folder, env, health)


def azurite(folder):
    server = [program("azurite-blob", "azurite/node_modules/.bin"), "--blobHost", "127.0.0.1"]
    server += ["--disableTelemetry", "--inMemoryPersistence", "--silent"]
    env = {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}
    return running(lambda port: [*server, "--blobPort", str(port)], folder, env, "/")


class Bucket:
    def __init__(self, port):
        self.port, self.name = port, f"b{uuid.uuid4().hex[:12]}"

    def table(self, path):
        """As deltalake reads it."""
        return DeltaTable(f"{self.url}/{path}", storage_options=self.reader_options())

    def rows(self, path):
        rows = self.table(path).to_pyarrow_table(engine="datafusion").to_pylist()
        return sorted(tuple(row.values()) for row in rows)


class S3(Bucket):
    def __init__(self, port):
        super().__init__(port)
        self.url, self.other_url = f"s3://{self.name}", f"s3a://{self.name}"
        self.files = fs.S3FileSystem(
            access_key=KEY_ID,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{port}",
            allow_bucket_creation=True,
        )
        self.files.create_dir(self.name)

    def environment(self, port=None):
        return {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port or self.port}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def settings(self, prefix="fs.s3a."):
        endpoint = f"http://127.0.0.1:{self.port}"
        values = {"endpoint": endpoint, "access.key": KEY_ID, "secret.key": SECRET}
        return {prefix + name: value for name, value in values.items()}

    def reader_options(self):
        return self.environment() | {"AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}

    def names(self, prefix=""):
        found = self.files.get_file_info(fs.FileSelector(self.name, recursive=True))
        keys = [info.path.split("/", 1)[1] for info in found if info.is_file]
        return sorted(key for key in keys if key.startswith(prefix))

    def read(self, key):
        with self.files.open_input_file(f"{self.name}/{key}") as file:
            return file.read()

    def write(self, key, content):
        with self.files.open_output_stream(f"{self.name}/{key}") as file:
            file.write(content)


class Azure(Bucket):
    def __init__(self, port):
        super().__init__(port)
        self.host = f"{ACCOUNT}.dfs.core.windows.net"
        self.url, self.other_url = f"abfss://{self.name}@{self.host}", f"az://{self.name}"
        self.endpoint = f"http://127.0.0.1:{port}/{ACCOUNT}"
        token = {"sp": "rwdlc", "ss": "b", "srt": "sco", "se": "2999-01-01", "sv": "2019-12-12"}
        signed = f"{ACCOUNT}\nrwdlc\nb\nsco\n\n{token['se']}\n\n\n{token['sv']}\n"
        digest = hmac.digest(base64.b64decode(ACCOUNT_KEY), signed.encode(), "sha256")
        self.sas = urlencode(token | {"sig": base64.b64encode(digest)})
        self.ask("PUT", "?restype=container&")

    def ask(self, method, path):
        status, _, body = ask(self.port, method, f"/{ACCOUNT}/{self.name}{path}{self.sas}")
        assert status < 300, body
        return body

    def environment(self):
        return {
            "AZURE_STORAGE_ENDPOINT": self.endpoint,
            "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": ACCOUNT_KEY,
        }

    def reader_options(self):
        return self.environment() | {"AZURE_ALLOW_HTTP": "true"}

    def names(self, prefix=""):
        listing = self.ask("GET", "?restype=container&comp=list&").decode()
        return sorted(k for k in re.findall("<Name>(.*?)</Name>", listing) if k.startswith(prefix))

    def read(self, key):
        return self.ask("GET", f"/{key}?")


@dataclass
class Request:
    method: str
    target: str
    headers: dict
    body: bytes
    status: int = 0

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def is_commit(self):
        return self.method == "PUT" and bool(re.search(r"/\d{20}\.json$", self.path))


def refusal(status, code, more=""):
    return status, [], f"<Error><Code>{code}</Code><Message>No.</Message>{more}</Error>".encode()


class Proxy(ThreadingHTTPServer):
    """Keeps every request, and replies as `answer` does. By default that forwards it."""

    request_queue_size = 256

    def __init__(self, upstream=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.upstream, self.port = upstream, self.server_port
        self.url, self.requests, self.answer = f"http://127.0.0.1:{self.port}", [], self.forward
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def forward(self, request):
        return ask(self.upstream, request.method, request.target, request.body, request.headers)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def reply(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body)
        self.server.requests.append(request)
        request.status, headers, content = self.server.answer(request)
        self.send_response_only(request.status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        with contextlib.suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = reply

    def log_message(self, *_):
        pass
