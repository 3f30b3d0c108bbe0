"""Without a container engine, what the page and the manifests would run in containers runs as plain processes."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack
from functools import reduce
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import redis
import yaml

from storystate.cli.tiers import serve
from storystate.local.saved_keys import ADMIN_KEY_FILE
from storystate.storage.redis.database import Database
from tests.harness.clients import MEMORY, Operator
from tests.harness.pages import code_blocks
from tests.harness.processes import (
    PATIENCE,
    STORYSTATE,
    Process,
    RedisServer,
    environment,
    free_port,
    status_of,
    wait_until,
)
from tests.harness.requirements import require

PAGE, REDIS_PAGE = Path("docs/operators/deployment.md"), Path("docs/operators/redis.md")
DOCKER, COMPOSE, KUBERNETES = code_blocks(PAGE, "console")
(COMPOSE_FILES,) = re.findall(r"`COMPOSE_FILE=(.*?)`", PAGE.read_text())
SEARCH_PATH = f"{Path(STORYSTATE).parent}:{environment()['PATH']}"


def section(heading):
    return PAGE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def first_cells(text):
    """The code in the first column of its tables."""
    return re.findall(r"`(.*?)`", " ".join(re.findall(r"^\| (.*?) \|", text, re.MULTILINE)))


def command(sample, beginning):
    (rest,) = re.findall(rf"^\$ {beginning}(.*)", sample.replace("\\\n", ""), re.MULTILINE)
    return rest


def output_of(*arguments, cwd=None, **variables):
    env = environment(PATH=SEARCH_PATH, **variables)
    run = subprocess.run(arguments, cwd=cwd, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def words(sample, beginning):
    """A command's further arguments, as the shell gives them."""
    return output_of("bash", "-euc", f"printf '%s\\n' {command(sample, beginning)}").splitlines()


def tool(name):
    path = Path(".tools/deploy/conda/bin", name).absolute()
    return require(path.exists() and path, f"{name} is not installed. Run deploy/validate.")


class Containers(ExitStack):
    """Stands in for the image and the network: their addresses and paths become ones of this test."""

    def __init__(self, folder, *redis_options):
        super().__init__()
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.redis = RedisServer(folder / "redis", *redis_options)
        self.callback(self.redis.stop)
        self.places = {
            "/tmp/alive": f"{folder}/alive",
            "0.0.0.0": "127.0.0.1",
            "127.0.0.1:8000": f"127.0.0.1:{self.port}",
            "redis:6379": f"127.0.0.1:{self.redis.port}",
        }

    def require_password(self, password):
        with redis.Redis.from_url(self.redis.url) as client:
            client.config_set("requirepass", password)

    def start(self, name, arguments, settings):
        arguments = [*map(self._here, arguments), *(["--port", str(self.port)] if name == "api" else [])]
        process = Process([STORYSTATE, *arguments], self.folder / f"{name}.log", self._environment(name, settings))
        self.callback(process.stop)

    def succeeds(self, name, arguments, settings):
        env = self._environment(name, settings)
        return subprocess.run([*map(self._here, arguments)], env=env, capture_output=True).returncode == 0

    def check_snapshot(self, admin_key, arguments, settings):
        Operator(self.url, admin_key).tenant().chat(MEMORY).command("memory set tide Low")
        assert self.succeeds("worker", arguments, settings)
        assert any((self.folder / "worker/snapshots").iterdir())
        assert not (self.folder / "api").exists(), "The API has no volume to write to."

    def _environment(self, name, settings):
        moved = {setting: self._here(value) for setting, value in settings.items()}
        return environment(PATH=SEARCH_PATH, data_dir=self.folder / name, **moved)

    def _here(self, text):
        return reduce(lambda text, place: text.replace(*place), self.places.items(), text)


def test_the_docker_sample_fits_the_image():
    image, options = Path("Dockerfile").read_text(), command(DOCKER, "docker run ")
    name, *arguments = json.loads(re.search(r"^CMD (.*)", image, re.MULTILINE)[1])
    served = serve.make_context(name, arguments).params
    (data_dir,) = re.findall(r"STORYSTATE_DATA_DIR=(\S+)", image)
    assert (name, served["host"]) == (serve.name, "0.0.0.0")
    assert re.search(rf"-p \S+:{served['port']} -v \w+:{data_dir} ", options)
    assert words(DOCKER, "docker exec storystate ") == ["cat", f"{data_dir}/{ADMIN_KEY_FILE}"]


@pytest.fixture
def compose(tmp_path):
    """Gives the services, once the page's `.env` has been written and more has been added to it."""
    folder = shutil.copytree(command(COMPOSE, "cd "), tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    output_of("bash", "-euc", "echo " + command(COMPOSE, "echo "), cwd=folder)

    def services(*options, **more):
        with (folder / ".env").open("a") as file:
            file.writelines(f"{name}={value}\n" for name, value in more.items())
        return json.loads(output_of(tool("docker-compose"), *options, "config", "--format=json", cwd=folder))

    return services


@pytest.mark.long
def test_the_compose_sample_becomes_healthy_and_takes_a_snapshot(compose, tmp_path):
    services = compose()["services"]
    tiers = {name: services[name] for name in ("api", "worker")}
    with Containers(tmp_path, *services["redis"]["command"][1:]) as containers:
        for name, service in tiers.items():
            containers.start(name, service["command"], service["environment"])
        # Polling with the checks themselves would start a process each time.
        wait_until(lambda: status_of(f"{containers.url}/readyz") == 200, "the tiers to start")
        for name, service in tiers.items():
            kind, *check = service["healthcheck"]["test"]
            check = ["sh", "-c", *check] if kind == "CMD-SHELL" else check
            wait_until(lambda name=name, check=check: containers.succeeds(name, check, {}), f"a healthy {name}")
        name, *snapshot = words(COMPOSE, "docker compose exec ")
        admin_key = services["api"]["environment"]["STORYSTATE_ADMIN_KEY"]
        containers.check_snapshot(admin_key, snapshot, services[name]["environment"])


def test_compose_takes_every_variable_that_the_page_names(compose):
    names = re.findall(r"`((?:STORYSTATE|OTEL)_\w+)`", section("Compose"))
    values = {name: str(number) for number, name in enumerate(names, 41_000)}
    (profile,) = re.findall(r"docker compose (--profile \w+)", section("Compose"))
    project = compose(*profile.split(), COMPOSE_FILE=COMPOSE_FILES, **values)
    assert project["secrets"]["monitor_key"]["environment"] in values
    del values[project["secrets"]["monitor_key"]["environment"]]
    assert [name for name, value in values.items() if value not in json.dumps(project["services"])] == []
    for title, port in re.findall(r"(\w+) on port (\d+)", section("Compose")):
        service = project["services"][title.lower()]
        assert [(each["host_ip"], each["published"]) for each in service["ports"]] == [("127.0.0.1", port)]
        assert all(Path(volume["source"]).exists() for volume in service["volumes"] if volume["type"] == "bind")


def test_compose_with_a_bucket_and_a_cluster_keeps_nothing_itself(compose, tmp_path):
    (tmp_path / "deploy/bucket.env").write_text("AWS_SECRET_ACCESS_KEY=hunter2")
    places = {"STORYSTATE_SNAPSHOT_URL": "s3://stories", "STORYSTATE_REDIS_URL": "redis+cluster://a:6379,b:6379"}
    project = compose(COMPOSE_FILE=COMPOSE_FILES, **places)
    api, worker = project["services"].values()
    assert not any(part.get("volumes") for part in (project, api, worker))
    assert (places | {"AWS_SECRET_ACCESS_KEY": "hunter2"}).items() <= worker["environment"].items()
    assert api["environment"]["STORYSTATE_REDIS_URL"] == places["STORYSTATE_REDIS_URL"]
    assert "hunter2" not in json.dumps(api)


def render(*options):
    """The chart's objects, by kind and name."""
    rendered = output_of(tool("helm"), "template", *words(KUBERNETES, "helm install "), *options)
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in yaml.safe_load_all(rendered) if each}


@pytest.fixture(scope="module")
def release():
    return render()


def container_of(release, deployment):
    return release[f"Deployment/{deployment}"]["spec"]["template"]["spec"]["containers"][0]


def settings_of(container, secret_name, secret):
    settings = {each["name"]: each["value"] for each in container["env"] if "value" in each}
    for each in container["env"]:
        if wanted := each.get("valueFrom", {}).get("secretKeyRef"):
            assert wanted["name"] == secret_name
            if wanted["key"] in secret or not wanted.get("optional"):
                settings[each["name"]] = secret[wanted["key"]]
    return settings


@pytest.mark.long
def test_the_helm_sample_passes_its_probes_and_takes_a_snapshot(release, tmp_path):
    secret_name, *literals = words(KUBERNETES, "kubectl create secret generic ")
    secret = dict(literal.removeprefix("--from-literal=").split("=", 1) for literal in literals)
    target, _, *snapshot = words(KUBERNETES, "kubectl exec ")
    api, worker = container_of(release, "storystate-api"), container_of(release, target.removeprefix("deploy/"))
    of_api, of_worker = (settings_of(container, secret_name, secret) for container in (api, worker))
    assert secret["admin-key"] not in of_worker.values()
    (advised,) = code_blocks(REDIS_PAGE, "conf")
    options = [word for line in advised.splitlines() for word in f"--{line}".split()]
    with Containers(tmp_path, *options) as containers:
        containers.require_password(urlsplit(secret["redis-url"]).password)
        containers.start("api", api["args"], of_api)
        containers.start("worker", worker["args"], of_worker)
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            url = containers.url + api[probe]["httpGet"]["path"]
            wait_until(lambda url=url: status_of(url) == 200, url)
        alive = worker["livenessProbe"]["exec"]["command"]
        wait_until(lambda: containers.succeeds("worker", alive, {}), "a live worker")
        containers.check_snapshot(secret["admin-key"], snapshot, of_worker)


def test_the_release_has_what_the_page_refers_to(release):
    (job,) = yaml.safe_load(*code_blocks(PAGE, "yaml"))
    scraped = job["static_configs"][0]["targets"][0].split(".NAMESPACE:")
    forwarded = words(KUBERNETES, "kubectl port-forward service/")
    for name, port in (scraped, forwarded):
        assert release[f"Service/{name}"]["spec"]["ports"][0]["port"] == int(port)
    assert container_of(release, "storystate-api")["image"] == command(KUBERNETES, "docker push ")
    claim = release["PersistentVolumeClaim/storystate-snapshots"]["spec"]
    assert f"`{claim['accessModes'][0]}`, here named `{claim['storageClassName']}`" in section("Kubernetes")


def test_the_chart_with_a_bucket_has_no_volume_and_lets_only_workers_reach_it():
    release = render("--values", "helm/storystate/ci/cluster-values.yaml")
    api, worker = (container_of(release, f"storystate-{tier}") for tier in ("api", "worker"))
    assert "persistentvolumeclaim" not in json.dumps(release).lower()
    assert [mount["mountPath"] for mount in worker["volumeMounts"]] == ["/tmp"]
    assert (api.get("envFrom"), worker["envFrom"]) == (None, [{"secretRef": {"name": "bucket"}}])
    chosen = {"SNAPSHOT_URL": "s3://stories/live", "ARCHIVE_SECONDS": "2592000", "REDIS_REPLICAS": "1"}
    for container in (api, worker):
        given = {each["name"].removeprefix("STORYSTATE_"): each.get("value") for each in container["env"]}
        assert chosen.items() <= given.items()
    policy = release["NetworkPolicy/storystate-bucket"]["spec"]
    assert policy["podSelector"] == release["Deployment/storystate-worker"]["spec"]["selector"]
    assert policy["egress"] == [
        {"ports": [{"port": 8333}], "to": [{"podSelector": {"matchLabels": {"app": "seaweedfs"}}}]}
    ]


def test_a_public_bucket_is_reached_without_public_https():
    release = render("--set", "snapshots.url=s3://stories,networkPolicy.publicHttps=false")
    (rule,) = release["NetworkPolicy/storystate-bucket"]["spec"]["egress"]
    assert (rule["ports"], rule["to"][0]["ipBlock"]["cidr"]) == ([{"port": 443}], "0.0.0.0/0")
    assert "10.0.0.0/8" in rule["to"][0]["ipBlock"]["except"]


def test_every_value_that_the_page_names_is_the_chart_s():
    values = yaml.safe_load(Path("helm/storystate/values.yaml").read_text())
    named = first_cells(section("Kubernetes"))
    assert len(named) > 10
    for name in named:
        assert reduce(dict.get, name.split("."), values) is not None, name


def test_the_redis_urls_are_understood():
    urls = [cell for cell in first_cells(REDIS_PAGE.read_text()) if "://" in cell and "…" not in cell]
    options = [Database(url).pool.connection_kwargs for url in urls]
    assert [each.get("password") or each["path"] for each in options] == [
        "PASSWORD",
        "/run/redis.sock",
        *["PASSWORD"] * 3,
    ]
    assert options[2]["ssl_ca_certs"] == "/path/ca.crt"
