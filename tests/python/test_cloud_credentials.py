"""Where credentials come from, and where they must never go. Every endpoint is on loopback."""

import json
import sys
from urllib.parse import parse_qs

import clouds
import pytest
from clouds import ACCOUNT, ACCOUNT_KEY, SECRET, export, refusal, statements
from servers import connected, serving

DENIED = "STORAGE_ACCESS_DENIED"
EXPIRY = "2999-01-01T00:00:00Z"
AZURE = f"abfss://c@{ACCOUNT}.dfs.core.windows.net"


@pytest.fixture
def store(monkeypatch):
    """The endpoint of every cloud. It refuses each request, and repeats it as S3 does."""
    with clouds.Proxy() as store:
        store.answer = lambda r: refusal(403, "AccessDenied", f"<Sent>{r.target}{r.headers}</Sent>")
        names = ["AWS_ENDPOINT_URL", "AZURE_STORAGE_ENDPOINT", "GOOGLE_BASE_URL"]
        export(monkeypatch, dict.fromkeys(names, store.url))
        yield store


@pytest.fixture
def issuer():
    """Stands for an instance's metadata service, STS and Entra ID."""
    keys = {"AccessKeyId": "issued", "SecretAccessKey": "hush", "Expiration": EXPIRY}
    token = {"access_token": "hush", "expires_in": 3600, "expires_on": "32000000000"}

    def answer(request):
        action = parse_qs(request.body.decode()).get("Action", [None])[0]
        if action:
            fields = "".join(f"<{k}>{v}</{k}>" for k, v in (keys | {"SessionToken": "t"}).items())
            result = f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
            return 200, [], f"<{action}Response>{result}</{action}Response>".encode()
        if request.path.endswith(("/api/token", "/security-credentials/")):
            return 200, [("x-aws-ec2-metadata-token-ttl-seconds", "3600")], b"name"
        return 200, [], json.dumps(keys | token | {"Code": "Success", "Token": "hush"}).encode()

    with clouds.Proxy() as issuer:
        issuer.answer = answer
        yield issuer


@pytest.fixture
def signer(store, sql):
    """The Authorization header that a read is sent with."""

    def read(url="s3://b", settings=None):
        store.requests.clear()
        message = sql(f"{statements(settings or {})} TABLE delta.`{url}/t`", error=DENIED)
        assert "hush" not in message
        assert "AccessDenied" in message
        return store.requests[-1].headers.get("authorization")

    return read


def keys(prefix, name):
    return {f"{prefix}access.key": name, f"{prefix}secret.key": "hush"}


def test_the_most_particular_s3_keys_win_and_keep_their_own_token(store, signer, monkeypatch):
    export(monkeypatch, {"AWS_ACCESS_KEY_ID": "env", "AWS_SECRET_ACCESS_KEY": "hush"})
    export(monkeypatch, {"AWS_SESSION_TOKEN": "hush-env", "AWS_REGION": "eu-west-3"})
    assert "=env/" in signer()
    assert "/eu-west-3/" in signer()
    assert store.requests[-1].headers["x-amz-security-token"] == "hush-env"
    settings = {"spark.hadoop.fs.s3a.session.token": "hush-all"}
    for prefix in ["spark.hadoop.fs.s3a.", "fs.s3a.", "spark.hadoop.fs.s3a.bucket.b."]:
        settings |= keys(prefix, prefix)
        assert f"={prefix}/" in signer(settings=settings)
    assert "x-amz-security-token" not in store.requests[-1].headers
    assert "=fs.s3a./" in signer("s3a://other", settings)
    anonymous = "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"
    assert signer(settings={"fs.s3a.aws.credentials.provider": anonymous}) is None


def test_a_profile_gives_keys_region_and_endpoint(store, signer, tmp_path, monkeypatch):
    found = json.dumps({"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "hush"})
    (tmp_path / "tool.py").write_text(f"print({found!r})")
    (tmp_path / "keys").write_text("[work]\naws_access_key_id=work\naws_secret_access_key=hush\n")
    (tmp_path / "config").write_text(
        f"[profile work]\nregion=eu-north-1\nendpoint_url={store.url}\n"
        f"[profile tool]\nregion=eu-north-1\nendpoint_url={store.url}/all\nservices=own\n"
        f"credential_process={sys.executable} {tmp_path}/tool.py\n"
        f"[services own]\ns3=\n  endpoint_url={store.url}/s3\n"
    )
    # Were the profile's endpoint passed over, the request would still end here.
    export(monkeypatch, {"HTTPS_PROXY": store.url, "https_proxy": store.url})
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    export(monkeypatch, {"AWS_CONFIG_FILE": tmp_path / "config", "AWS_PROFILE": "work"})
    export(monkeypatch, {"AWS_SHARED_CREDENTIALS_FILE": tmp_path / "keys"})
    header = signer()
    assert "=work/" in header
    assert "/eu-north-1/" in header
    monkeypatch.setenv("AWS_PROFILE", "tool")
    assert "=process/" in signer()
    assert store.requests[-1].path == "/s3/b"


@pytest.mark.parametrize("source", ["instance", "container", "web identity", "assumed role"])
def test_an_aws_identity_signs_and_is_asked_once(signer, issuer, tmp_path, monkeypatch, source):
    (tmp_path / "token").write_text("hush")
    role, settings = "arn:aws:iam::123456789012:role/r", {}
    export(monkeypatch, {"AWS_EC2_METADATA_SERVICE_ENDPOINT": issuer.url})
    export(monkeypatch, {"AWS_ENDPOINT_URL_STS": issuer.url})
    if source == "instance":
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    elif source == "container":
        export(monkeypatch, {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/keys"})
    elif source == "web identity":
        export(monkeypatch, {"AWS_WEB_IDENTITY_TOKEN_FILE": tmp_path / "token"})
        export(monkeypatch, {"AWS_ROLE_ARN": role})
    else:
        settings = keys("fs.s3a.", "base") | {"fs.s3a.assumed.role.arn": role}
        settings["fs.s3a.aws.credentials.provider"] = "AssumedRoleCredentialProvider"
    assert "=issued/" in signer(settings=settings)
    assert len({request.target for request in issuer.requests}) == len(issuer.requests)


@pytest.mark.parametrize("provider", ["ClientCreds", "Msi", "WorkloadIdentity"])
def test_an_azure_identity_signs(signer, issuer, tmp_path, monkeypatch, provider):
    (tmp_path / "token").write_text("hush")
    export(monkeypatch, {"AZURE_STORAGE_ACCOUNT_KEY": ACCOUNT_KEY})
    export(monkeypatch, {"IDENTITY_ENDPOINT": issuer.url, "AZURE_AUTHORITY_HOST": issuer.url})
    given = {
        "auth.type": "OAuth",
        "oauth.provider.type": f"org.apache.hadoop.fs.azurebfs.oauth2.{provider}TokenProvider",
        "oauth2.client.id": "app",
        "oauth2.client.secret": "hush",
        "oauth2.client.endpoint": f"{issuer.url}/tenant/oauth2/token",
        "oauth2.msi.tenant": "tenant",
        "oauth2.msi.authority": issuer.url,
        "oauth2.token.file": tmp_path / "token",
    }
    host = AZURE.partition("@")[2]
    settings = {f"fs.azure.account.{name}.{host}": value for name, value in given.items()}
    assert signer(AZURE, settings) == "Bearer hush"
    assert signer(AZURE).startswith(f"SharedKey {ACCOUNT}:")


def test_a_google_instance_signs(store, signer, issuer, tmp_path, monkeypatch):
    address = issuer.url.removeprefix("http://")
    names = ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"]
    export(monkeypatch, dict.fromkeys(names, address) | {"HOME": tmp_path})
    assert signer("gs://b") == "Bearer hush"
    assert store.requests[-1].path == "/b"


def test_azure_takes_a_key_a_sas_token_or_a_connection_string(azure, sql, monkeypatch):
    table, endpoint = f"delta.`{azure.url}/t`", {"fs.azure.abfs.endpoint": azure.endpoint}
    export(monkeypatch, {"IDENTITY_ENDPOINT": azure.endpoint})
    key = {f"spark.hadoop.fs.azure.account.key.{azure.host}": ACCOUNT_KEY}
    sql(f"{statements(endpoint | key)} CREATE TABLE {table} USING delta AS SELECT 1 id")
    token = {f"fs.azure.sas.fixed.token.{azure.host}": azure.sas}
    sql(f"{statements(endpoint | token)} INSERT INTO {table} VALUES (2)")
    connection = f"AccountName={ACCOUNT};AccountKey={ACCOUNT_KEY};BlobEndpoint={azure.endpoint}"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
    sql(f"INSERT INTO delta.`{azure.other_url}/t` VALUES (3)")
    assert azure.rows("t") == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("TABLE delta.`s3://b/t`", DENIED),
        (f"SET fs.azure.sas.fixed.token=sv=1&sig=hush; TABLE delta.`{AZURE}/t`", DENIED),
        (f"SET fs.azure.account.key=hush!; TABLE delta.`{AZURE}/t`", "INVALID_STORAGE_SETTING"),
        ("SET fs.s3a.secret.key=hush; TABLE delta.`s3://b/t`", "INVALID_STORAGE_SETTING"),
        (statements(keys("fs.s3a.", "hush\x7f")) + "TABLE csv.`s3://b`", "INVALID_STORAGE_SETTING"),
        ("SET fs.s3a.endpoint=http://a:hush@127.0.0.1:1; TABLE csv.`s3://b`", "INVALID_STORAGE"),
        ("SET fs.s3a.encryption.algorithm=CSE-KMS; TABLE csv.`s3://b`", "UNSUPPORTED_FEATURE"),
        ("TABLE delta.`s3a://id:hush/hush@b/t`", "INVALID_LOCATION"),
        (f"CREATE DATABASE d LOCATION '{AZURE}/d?sv=1&sig=hush'", "INVALID_LOCATION"),
        ("TABLE delta.`abfss://c@account.dfs.localhost/t`", "INVALID_LOCATION"),
        ("TABLE csv.`https://127.0.0.1/f?sig=hush`", "UNSUPPORTED_FILE_SYSTEM"),
        ("CREATE TABLE t USING csv OPTIONS (fs.s3a.secret.key 'hush' = 'hush')", "PARSE_SYNTAX"),
        ("CREATE TABLE t (a INT) TBLPROPERTIES (fs.s3a.secret.key 'hush')", "CREDENTIAL_NOT"),
        ("CREATE DATABASE d WITH DBPROPERTIES (aws_session_token 'hush')", "CREDENTIAL_NOT"),
        ("ALTER TABLE t SET TBLPROPERTIES ('fs.azure.account.key' = 'hush')", "CREDENTIAL_NOT"),
    ],
)
def test_no_error_repeats_a_secret(store, sql, script, error):
    assert "hush" not in sql(script, error=error)


def test_no_output_log_or_stored_file_holds_a_secret(s3, bayou, warehouse, monkeypatch):
    export(monkeypatch, {"AWS_ENDPOINT_URL": s3.environment()["AWS_ENDPOINT_URL"]})
    export(monkeypatch, {"RUST_LOG": "trace", "BAYOU_LOG": "trace"})
    options = ", ".join(f"'{key}' '{value}'" for key, value in s3.settings().items())
    create = f"CREATE TABLE {{0}} USING {{0}} OPTIONS ({options}) LOCATION '{s3.url}/{{0}}'"
    script = f"""{create.format("delta")} AS SELECT 1 id; {create.format("json")} AS SELECT 1 id;
        {statements(s3.settings())} SET; SET fs.s3a.secret.key; EXPLAIN EXTENDED TABLE delta;
        DESCRIBE EXTENDED json; DESCRIBE EXTENDED delta; DESCRIBE HISTORY delta"""
    done = bayou("-e", script)
    assert "(redacted)" in done.stdout
    stored = [file.read_bytes() for file in warehouse.rglob("*") if file.is_file()]
    for content in [done.stdout.encode(), done.stderr.encode(), *stored, *map(s3.read, s3.names())]:
        assert SECRET.encode() not in content


def test_a_session_cannot_use_or_list_the_credentials_of_another(s3, binary, warehouse):
    settings, table = s3.settings(), f"delta.`{s3.url}/t`"
    shared = [f"--conf=fs.s3a.endpoint={settings.pop('fs.s3a.endpoint')}"]
    shared += ["--conf=fs.azure.account.key=hush"]
    with serving(binary, warehouse, *shared) as url, connected(url) as a, connected(url) as b:
        for key, value in settings.items():
            a.conf.set(key, value)
        a.sql(f"CREATE TABLE t USING delta LOCATION '{s3.url}/t' AS SELECT 1 id")
        a.sql(f"CREATE GLOBAL TEMPORARY VIEW v USING delta OPTIONS (path '{s3.url}/t')")
        for name in ["t", table, "global_temp.v"]:
            assert a.table(name).count() == 1
            with pytest.raises(Exception, match=DENIED):
                b.table(name).count()
        with pytest.raises(Exception, match="CREDENTIAL_NOT_STORABLE"):
            b.read.options(**settings).table("t").createGlobalTempView("w")

        assert a.conf.get("fs.s3a.secret.key") == a.conf.get("fs.s3a.secret.key", "") == SECRET
        assert "hush" not in str([a.conf.getAll, b.conf.get("fs.azure.account.key")])
        a.sql("RESET")
        with pytest.raises(Exception, match=DENIED):
            a.table("t").count()
