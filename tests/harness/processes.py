import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import redis

from storystate.local.redis_binary import redis_binary
from storystate.storage import keys
from tests.harness.partitioned import PartitionedRedis

ADMIN_KEY = "test-admin-key"
STORYSTATE = str(Path(sys.executable).with_name("storystate"))
PATIENCE = 60


def wait_until(condition, what="the condition", seconds=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def free_port():
    """A closed connection lingers on the port, so the kernel gives it to nobody else while a server is starting."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return probe.getsockname()[1]


def environment(**settings):
    """This process's environment with only the given StoryState settings. Names in capitals pass unchanged."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("STORYSTATE_", "OTEL_"))}
    given = {name if name.isupper() else f"STORYSTATE_{name.upper()}": str(value) for name, value in settings.items()}
    return inherited | given


def status_of(url):
    with suppress(httpx.TransportError):
        return httpx.get(url, verify=False).status_code


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def paused(*processes):
    for process in processes:
        process.send(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send(signal.SIGCONT)


@contextmanager
def frozen(deployment, *workers):
    """These workers, or all, are paused and still count as alive, as those do that are merely busy."""
    deployment.redis.zadd(keys.WORKERS, {"busy": 2**50})
    try:
        with paused(*workers or deployment.workers):
            yield
    finally:
        deployment.redis.zrem(keys.WORKERS, "busy")


class Process:
    def __init__(self, command, log, env=None, cwd=None):
        self.command, self.log, self.env, self.cwd = command, log, env, cwd
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def pid(self):
        return self.popen.pid

    def start(self):
        with self.log.open("ab") as output:
            self.popen = subprocess.Popen(
                self.command, env=self.env, cwd=self.cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def output(self):
        return self.log.read_text()

    def send(self, number):
        self.popen.send_signal(number)

    def stop(self, number=signal.SIGTERM):
        self.send(number)
        self.send(signal.SIGCONT)
        try:
            return self.popen.wait(PATIENCE)
        finally:
            self.popen.kill()
            self.popen.wait()

    def kill(self):
        self.stop(signal.SIGKILL)


class RedisServer(Process):
    def __init__(self, folder, *options, program=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        durable = ["--appendonly", "yes", "--appendfsync", "always", "--save", ""]
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder)]
        super().__init__([program or redis_binary(), *place, *durable, *options], folder / "redis.log")

    def start(self):
        super().start()
        wait_until(self._answers, "Redis to start")

    @property
    def is_running(self):
        return self.popen.poll() is None

    def ask(self, *command):
        with redis.Redis.from_url(self.url, decode_responses=True, socket_timeout=60) as client:
            client.response_callbacks.clear()
            return client.execute_command(*command)

    def info(self, section):
        return dict(line.split(":", 1) for line in self.ask("INFO", section).splitlines() if ":" in line)

    def _answers(self):
        with suppress(redis.ConnectionError), redis.Redis.from_url(self.url) as client:
            return client.dbsize() >= 0


def connect(url):
    if "+cluster" in url:
        return PartitionedRedis(url)
    if "+sentinel" in url:
        hosts, name = url.split("/")[2:]
        return redis.Sentinel([host.split(":") for host in hosts.split(",")]).master_for(name)
    return redis.Redis.from_url(url)


class Deployment:
    """API and worker processes on one Redis: its own, unless a URL is given. Keywords are settings."""

    def __init__(self, folder, redis_url=None, apis=1, workers=1, **settings):
        self.folder = folder
        self.redis_server = None if redis_url else RedisServer(folder / "redis")
        self.redis_url = redis_url or self.redis_server.url
        self.redis = connect(self.redis_url)
        self.settings = {"redis_url": self.redis_url, "admin_key": ADMIN_KEY, "data_dir": folder / "data"} | settings
        self.apis, self.workers, self.urls = [], [], []
        for _ in range(apis):
            self.add_api()
        for _ in range(workers):
            self.add_worker()

    def __enter__(self):
        try:
            self.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in (*self.apis, *self.workers, *filter(None, [self.redis_server])):
            process.stop()
        self.redis.close()

    @property
    def url(self):
        return self.urls[0]

    def add_api(self, **settings):
        port = free_port()
        self.urls.append(f"http://127.0.0.1:{port}")
        self.apis.append(self._start(f"api-{len(self.apis)}", ["api", "--port", str(port)], settings))
        return self.apis[-1]

    def add_worker(self, **settings):
        self.workers.append(self._start(f"worker-{len(self.workers)}", ["worker"], settings))
        return self.workers[-1]

    def restart_worker(self):
        self.workers[0].stop()
        self.workers[0].start()
        self.wait_until_ready()

    def wait_until_ready(self):
        route = "readyz" if self.workers else "healthz"
        for url in self.urls:
            wait_until(lambda url=url: status_of(f"{url}/{route}") == 200, f"{url} (logs are in {self.folder})")

    def _start(self, name, arguments, settings):
        return Process([STORYSTATE, *arguments], self.folder / f"{name}.log", environment(**self.settings | settings))
