"""Tables in a real S3-compatible server on loopback. No client is left to look for an endpoint, a region or keys."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.fs
import pytest

from propsage.errors import DataError
from propsage.sources import read, read_table

ACCESS_KEY = "PROPSAGEACCESSKEY"
SECRET_KEY = "propsage/s3cret+key"
INSTALLED = Path.home() / ".cache/propsage-tests/seaweedfs/bin"  # by .ci/services


def client_environment(endpoint):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
        # Delta's client has no switch for these look-ups, which it makes only if it has no keys.
        "AWS_METADATA_ENDPOINT": endpoint,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": endpoint,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@pytest.fixture(scope="module")
def bucket(free_port, tmp_path_factory):
    """A filesystem on the server, which has the bucket `lake`."""
    weed = shutil.which("weed", path=os.pathsep.join([os.environ["PATH"], str(INSTALLED)]))
    if weed is None:
        pytest.skip("install SeaweedFS, as .ci/services does, to test against it")
    home = tmp_path_factory.mktemp("s3")
    keys = {"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}
    (home / "s3.json").write_text(
        json.dumps({"identities": [{"name": "a", "credentials": [keys], "actions": ["Admin"]}]})
    )
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = [weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3"]
    command += ["-s3.config=s3.json", "-s3.port.iceberg=0", "-filer.localSocket=f.sock", "-s3.localSocket=s.sock"]
    command += ["-master.volumeSizeLimitMB=16", "-volume.max=32", "-volume.minFreeSpace=1MiB", "-master.peers=none"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with pytest.MonkeyPatch.context() as patch, (home / "log").open("w") as log:
        for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
            patch.delenv(name)
        with subprocess.Popen(command, cwd=home, stdout=log, stderr=log) as server:
            try:
                for name, value in client_environment(endpoint).items():
                    patch.setenv(name, value)
                yield _new_bucket(endpoint, server)
            finally:
                server.kill()


def _new_bucket(endpoint, server):
    filesystem = pyarrow.fs.S3FileSystem(
        endpoint_override=endpoint,
        region="us-east-1",
        access_key=ACCESS_KEY,
        secret_key=SECRET_KEY,
        allow_bucket_creation=True,
    )
    for _ in range(300):
        try:
            filesystem.create_dir("lake")
            with filesystem.open_output_stream("lake/ready") as stream:
                stream.write(b"ready")
            return filesystem
        except OSError:
            assert server.poll() is None, "SeaweedFS did not start"
            time.sleep(0.2)
    pytest.fail("SeaweedFS did not answer")


def upload(folder, bucket, prefix):
    for file in filter(Path.is_file, folder.rglob("*")):
        with bucket.open_output_stream(f"lake/{prefix}/{file.relative_to(folder).as_posix()}", None) as stream:
            stream.write(file.read_bytes())
    return f"s3://lake/{prefix}"


def test_a_prefix_reads_as_the_same_folder_on_disk(bucket, save, tmp_path):
    users = pl.DataFrame({"user_id": [1, 2, 3], "country": ["FR", "São Tomé", "FR"]})
    users.write_parquet(tmp_path / "users", partition_by="country")
    save("my orders.csv", "id;total\n007;1,5\n")
    save("README.md", "Hello")
    url = upload(tmp_path, bucket, "shop")
    remote = read(url + "/")
    assert list(remote.frames) == ["my orders", "users"]
    assert all(remote.frames[name].equals(frame) for name, frame in read(tmp_path).frames.items())
    assert remote.notes[0].text.endswith("README.md")
    assert read_table(Path(url.replace("s3:", "s3a:"), "my orders.csv"))[0].rows() == [("007", 1.5)]
    assert read(f"{url}/users/country=FR").frames["users"]["user_id"].to_list() == [1, 3]


def test_delta_and_iceberg_tables(bucket, tmp_path):
    deltalake = pytest.importorskip("deltalake")
    pytest.importorskip("sqlalchemy")
    catalog = pytest.importorskip("pyiceberg.catalog.memory").InMemoryCatalog("test", warehouse=tmp_path.as_uri())
    rows = pa.table({"id": [1, 2]})
    deltalake.write_deltalake(tmp_path / "users", rows)
    deltalake.DeltaTable(tmp_path / "users").delete("id = 1")
    catalog.create_namespace("lake")
    orders = catalog.create_table("lake.orders", rows.schema, location=(tmp_path / "orders").as_uri())
    orders.append(rows)
    orders.delete("id = 2")
    frames = read(upload(tmp_path, bucket, "tables")).frames
    assert {name: frame.rows() for name, frame in frames.items()} == {"orders": [(1,)], "users": [(2,)]}


@pytest.mark.parametrize(
    ("url", "environment", "message"),
    [
        ("s3://lake/gone.csv", {}, "no object or folder s3://lake/gone.csv"),
        ("s3://lake/ready", {"AWS_SECRET_ACCESS_KEY": "wrong-s3cret"}, "s3://lake/ready cannot be read"),
        (f"s3://{ACCESS_KEY}:{SECRET_KEY}@lake/ready", {}, "in the environment"),
        (f"s3://lake/ready?secret_key={SECRET_KEY}", {}, "in the environment"),
    ],
    ids=["missing", "wrong key", "keys as a login", "keys as options"],
)
def test_an_error_never_shows_a_key(url, environment, message, bucket, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(DataError, match=message) as raised:
        read(url)
    assert "s3cret" not in str(raised.value)
    assert ACCESS_KEY not in str(raised.value)
