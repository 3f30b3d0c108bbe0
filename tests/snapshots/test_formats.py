"""Data that earlier releases wrote. If a test here fails, mend the code: the fixtures are never made again."""

import json
import shutil

import pytest

from storystate.storage.archive import idle
from storystate.storage.redis.format import FORMAT_VERSION, WITH_STUBS
from tests.harness.archive import archive_all
from tests.harness.snapshots import command, folder_of, save, with_snapshots
from tests.snapshots import story
from tests.snapshots.make_fixture import FIXTURES, load

every_format = pytest.mark.parametrize("name", [f"format-{number}" for number in range(1, FORMAT_VERSION + 1)])


def read(name, file):
    return json.loads((FIXTURES / name / file).read_text())


def assert_answers_and_goes_on(deployment, name):
    keys, recorded = dict(read(name, "keys.json")), read(name, "answers.json")
    found = story.answers(deployment.url, keys, [(key, path) for key, path, _ in recorded])
    for key, path, body in recorded:
        assert story.without_additions(found[f"{key} {path}"], body) == body, path
    story.go_on(deployment.url, keys)
    save(deployment)


@every_format
def test_a_snapshot_of_every_format_is_restored(deployment, name):
    shutil.copytree(FIXTURES / name / "snapshots", folder_of(deployment))
    command(deployment, "restore")
    assert_answers_and_goes_on(deployment, name)


@every_format
def test_a_redis_data_set_of_every_format_is_served(deployment, name):
    load(deployment.redis, read(name, "redis.json"))
    assert_answers_and_goes_on(deployment, name)


@pytest.mark.long
@every_format
def test_a_redis_data_set_of_every_format_is_archived(deployment, name):
    load(deployment.redis, read(name, "redis.json"))
    with_snapshots(deployment, lambda _, database: idle.enrol(database))
    assert archive_all(deployment) == len(deployment.redis.keys("ss:t:*:c:" + "?" * 32)) > 0
    assert_answers_and_goes_on(deployment, name)


def test_a_redis_data_set_of_a_later_format_is_refused(deployment):
    deployment.redis.set("ss:format", WITH_STUBS + 1)
    assert "Upgrade StoryState" in command(deployment, "snapshot", status=1)
