"""A real S3 server on loopback: SeaweedFS."""

import json
import os
import secrets
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

from storystate.storage.snapshots.settings import open_bucket
from tests.harness.processes import Process, free_port, status_of, wait_until
from tests.harness.programs import installed

BUCKET, KEY, SECRET = "stories", "test-key", "test-secret"


class BucketServer(Process):
    """It can be stopped, killed and started again with its data."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        ports = set()
        while len(ports) < 8:
            ports.add(free_port())
        self._ports = tuple(ports)
        parts = ("master", "volume", "filer", "s3")
        options = {f"{part}.{name}": ports.pop() for part in parts for name in ("port", "port.grpc")}
        self.endpoint, self._filer = (f"http://127.0.0.1:{options[f'{part}.port']}" for part in ("s3", "filer"))
        identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        options |= {"dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "master.telemetry": "false"}
        options |= {"s3": "true", "s3.config": folder / "s3.json", "s3.port.iceberg": 0, "volume.preStopSeconds": 0}
        options |= {"master.volumeSizeLimitMB": 256, "volume.max": 16, "volume.minFreeSpace": "0"}
        options |= {"master.raftHashicorp": "true", "master.electionTimeout": "1s"}
        arguments = [f"-{name}={value}" for name, value in options.items()]
        # A new server would wait fifteen seconds before it makes a second volume, and hold up puts meanwhile.
        variables = os.environ | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        command = [installed("weed"), "-logtostderr", "server", *arguments]
        super().__init__(command, folder / "weed.log", variables, folder)

    def __exit__(self, *_):
        self.kill()
        for port in self._ports:
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()

    def start(self):
        super().start()
        try:
            wait_until(lambda: status_of(self.endpoint), f"SeaweedFS to listen (its log is {self.log})")
            httpx.post(f"{self._filer}/buckets/{BUCKET}/")
            wait_until(self._takes_puts, f"SeaweedFS to take puts (its log is {self.log})")
        except BaseException:
            self.kill()
            raise

    def new_bucket(self):
        return Bucket(self.endpoint, secrets.token_hex(4))

    def _takes_puts(self):
        with suppress(BaseError, FileNotFoundError):
            return Bucket(self.endpoint, "probe").objects.put("probe", b"probe")


class Bucket:
    """A prefix of its own. `settings` go to a `Deployment` or a command, and `objects` reaches it directly."""

    def __init__(self, endpoint, prefix):
        self.prefix, self.url = prefix, f"s3://{BUCKET}/{prefix}"
        # Without keys, a client would ask the machine's metadata service for some.
        self.variables = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": "us-east-1"}
        self.variables |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": endpoint}
        self.settings = {"snapshot_url": self.url, **self.variables}
        with patch.dict(os.environ, self.variables):
            self.objects = S3Store.from_url(
                self.url, client_options={"allow_http": True}, retry_config={"max_retries": 0}
            )

    def store(self):
        with patch.dict(os.environ, self.variables):
            return open_bucket(self.url)

    def names(self, part=""):
        return [each["path"] for each in self.objects.list().collect() if part in each["path"]]

    def contents(self, part=""):
        return {name: bytes(self.objects.get(name).bytes()) for name in self.names(part)}


@pytest.fixture(scope="session")
def bucket_server(tmp_path_factory):
    with BucketServer(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture
def bucket(bucket_server):
    """An empty one. Mark its tests `long`."""
    return bucket_server.new_bucket()
