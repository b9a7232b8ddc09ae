"""Who may talk to `bayou serve`."""

import os
import re
import subprocess
import sys

import grpc
import pytest
from pyspark.errors import PySparkException
from pyspark.sql.connect.proto import base_pb2
from servers import TOKEN_VARIABLE, connected, serving

SERVICE = base_pb2.DESCRIPTOR.services_by_name["SparkConnectService"]


def address(url):
    return re.match(r"sc://([^/]+)/", url).group(1)


def serve(binary, *arguments, **env):
    command = [binary, "serve", *arguments]
    return subprocess.run(
        command, env={**os.environ, **env}, capture_output=True, text=True, timeout=60, check=False
    )


@pytest.fixture
def certificate(tmp_path):
    """The paths of a self-signed certificate for localhost and of its key."""
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext"
    command = [*request.split(), "subjectAltName=DNS:localhost", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


def test_each_server_has_its_own_random_token(binary, warehouse, server):
    with serving(binary, warehouse) as other:
        tokens = {
            re.fullmatch(r"sc://localhost:\d+/;token=(\w{32,})", url)[1] for url in (server, other)
        }
    assert len(tokens) == 2


@pytest.mark.parametrize("method", [method.name for method in SERVICE.methods])
def test_every_call_needs_the_token(server, method):
    token = server.rpartition("=")[2]
    wrong = ["Bearer ", f"Bearer {token[:-1]}", f"Bearer {token}0", token]
    with grpc.insecure_channel(address(server)) as channel:
        call = channel.unary_unary(f"/{SERVICE.full_name}/{method}")
        for metadata in [[], *([("authorization", header)] for header in wrong)]:
            with pytest.raises(grpc.RpcError) as refused:
                call(b"", metadata=metadata)
            assert refused.value.code() == grpc.StatusCode.UNAUTHENTICATED


def test_a_chosen_token_works_and_is_never_logged(binary, warehouse, tmp_path):
    log = tmp_path / "log"
    with log.open("w") as file, serving(binary, warehouse, token="s3cret;=/%", stderr=file) as url:
        with connected(url) as spark:
            assert spark.sql("SELECT 1").collect()[0][0] == 1
            with pytest.raises(PySparkException):
                spark.sql("SELECT nothing")
        with connected(url + "x") as spark, pytest.raises(PySparkException, match="UNAUTHENTIC"):
            spark.sql("SELECT 1")
    assert "s3cret" not in log.read_text()


def test_an_empty_token_is_refused(binary):
    done = serve(binary, "--port", "0", **{TOKEN_VARIABLE: ""})
    assert (done.returncode, done.stdout) == (1, "")
    assert "INVALID_TOKEN" in done.stderr


def test_a_taken_port_is_reported(binary, server):
    done = serve(binary, "--port", address(server).rpartition(":")[2])
    assert done.returncode == 1
    assert "Choose another --host or --port" in done.stderr


def test_tls(binary, warehouse, certificate):
    cert, key = certificate
    script = """
import sys
from pyspark.sql import SparkSession
print(SparkSession.builder.remote(sys.argv[1]).create().sql("SELECT 6 * 7").collect()[0][0])
"""
    (client := warehouse.parent / "client.py").write_text(script)
    env = {**os.environ, "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(cert)}
    with serving(binary, warehouse, "--tls-cert", cert, "--tls-key", key) as url:
        assert ";use_ssl=true;token=" in url
        assert (
            subprocess.check_output([sys.executable, client, url], env=env, timeout=120) == b"42\n"
        )
        with grpc.insecure_channel(address(url)) as plain, pytest.raises(grpc.RpcError) as refused:
            plain.unary_unary(f"/{SERVICE.full_name}/Config")(b"")
        assert refused.value.code() == grpc.StatusCode.UNAVAILABLE


def test_tls_needs_a_certificate_and_its_key(binary, certificate):
    cert, _ = certificate
    assert serve(binary, "--port", "0", "--tls-cert", cert).returncode == 2
    done = serve(binary, "--port", "0", "--tls-cert", cert, "--tls-key", cert)
    assert done.returncode == 1
    assert "PEM" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has this loopback address")
def test_insecure_still_needs_the_token(binary, warehouse):
    with serving(binary, warehouse, "--host", "127.0.0.2", "--insecure") as url:
        with connected(url) as spark:
            assert spark.sql("SELECT 1").collect()[0][0] == 1
        bare = url.partition(";")[0]
        with connected(bare) as spark, pytest.raises(PySparkException, match="UNAUTHENTICATED"):
            spark.sql("SELECT 1")


def test_a_client_cannot_paste_in_the_environment_of_the_server(spark):
    with pytest.raises(Exception, match="UNRESOLVED_VARIABLE"):
        spark.sql("SELECT '${env:PATH}'")
