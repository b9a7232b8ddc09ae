"""Who may reach a cluster, and what travels to it."""

import contextlib
import socket
import subprocess
import threading

import clouds
import pytest
from clusters import Cluster

WORK = "CREATE TABLE t USING delta AS FROM range(9) SELECT id % 2 AS n; SELECT DISTINCT n FROM t"


def refusal(binary, *arguments):
    done = subprocess.run([binary, *arguments], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (1, "")
    return done.stderr


def certificates(folder):
    """An authority, and a certificate for localhost that it signed, as options without dashes."""
    folder.mkdir()
    new = "openssl req -x509 -newkey rsa:2048 -nodes -days 1"
    own = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for command in [
        f"{new} -subj /CN=authority -out ca.pem -keyout ca.key",
        f"{new} -subj /CN=member -CA ca.pem -CAkey ca.key {own} -out cert.pem -keyout key.pem",
    ]:
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return [f"tls-{name}={folder}/{name}.pem" for name in ("cert", "key", "ca")]


def test_the_default_is_loopback_alone(binary, tmp_path):
    with Cluster(binary, tmp_path) as cluster:
        for member in cluster.grow(1).all:
            assert member.url.startswith("http://127.0.0.1:")
            # The port is free on any other address, so it is not bound to them all.
            socket.create_server(("127.0.0.2", int(member.url.rpartition(":")[2]))).close()


def test_another_address_needs_tls_or_the_flag(binary):
    scheduler = ["cluster", "scheduler", "--port", "0", "--host", "0.0.0.0"]
    executor = ["cluster", "executor", "--scheduler", "http://127.0.0.1:1", "--host", "0.0.0.0"]
    for arguments in scheduler, executor, ["sql", "--cluster", "http://0.0.0.0:1", "-e", ""]:
        assert "[CLUSTER.TLS_REQUIRED]" in refusal(binary, *arguments)


@pytest.mark.parametrize("url", ["127.0.0.1:1", "https://127.0.0.1:1", "http://a:b@127.0.0.1:1"])
def test_a_url_that_is_not_a_schedulers_is_refused(binary, url):
    assert "[CLUSTER.INVALID_URL]" in refusal(binary, "sql", "--cluster", url, "-e", "")


def test_with_tls_only_certificates_of_the_authority_get_in(binary, bayou, tmp_path):
    ours, theirs = certificates(tmp_path / "ours"), certificates(tmp_path / "theirs")
    with Cluster(binary, tmp_path, *(f"--{option}" for option in ours)) as cluster:
        driver = ["--cluster", cluster.grow(2).url, *(f"--cluster-{option}" for option in ours)]
        rows = bayou(*driver, "--format", "csv", "-e", f"{WORK} ORDER BY n").stdout
        assert rows.split() == ["n", "0", "1"]

        stranger = [*theirs[:2], ours[2]]
        driver = ["sql", "--cluster", cluster.url, "-e", ""]
        executor = ["cluster", "executor", "--scheduler", cluster.url]
        for arguments in [
            [*driver, *(f"--cluster-{option}" for option in stranger)],
            [*executor, *(f"--{option}" for option in stranger)],
            ["sql", "--cluster", cluster.url.replace("https", "http"), "-e", ""],
        ]:
            assert "[CLUSTER.SCHEDULER_UNREACHABLE]" in refusal(binary, *arguments)


@contextlib.contextmanager
def overheard(url):
    """Yields a URL that leads to `url`, and the bytes that are sent to it."""
    heard = bytearray()

    def relay(source, target, kept):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                kept.extend(data)
                target.sendall(data)

    def serve(listener):
        with contextlib.suppress(OSError):
            while near := listener.accept()[0]:
                far = socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
                for ends in (near, far, heard), (far, near, bytearray()):
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}", heard


def test_executors_use_their_own_credentials_and_none_travel(binary, bayou, s3, tmp_path):
    s3.write("rows.csv", b"a\n1\n")
    keys = ", ".join(f"'{key}' = '{value}'" for key, value in s3.settings().items())
    script = f"""{clouds.statements(s3.settings())}
        CREATE TEMP VIEW v USING csv OPTIONS (path = '{s3.url}/rows.csv', header = true, {keys});
        CREATE TABLE delta.`{s3.url}/t` USING delta AS TABLE v"""
    own = [f"--conf={key}={value}" for key, value in s3.settings().items()]
    with Cluster(binary, tmp_path) as cluster, overheard(cluster.url) as (url, heard):
        cluster.grow(1, *own, "--conf=fs.s3a.secret.key=wrong")
        assert "SignatureDoesNotMatch" in bayou("--cluster", url, "-e", script, code=1).stderr
        cluster.executors[0].stop()
        cluster.grow(1, *own)
        bayou("--cluster", url, "-e", script)
    assert s3.rows("t") == [("1",)]
    assert s3.name.encode() in heard
    assert clouds.SECRET.encode() not in heard
    assert clouds.KEY_ID.encode() not in heard
