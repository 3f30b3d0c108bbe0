import json
import secrets
from contextlib import contextmanager
from decimal import Decimal
from urllib.parse import quote

import httpx

from storystate.api.parameters import cursor_of
from tests.harness.processes import ADMIN_KEY, PATIENCE

MEMORY, STATS, RANDOM = "studio.memory-store", "studio.character-stats", "studio.random"

# One pool for every client, so that none of them needs closing.
pool = httpx.Client(timeout=PATIENCE, verify=False, limits=httpx.Limits(max_connections=None, keepalive_expiry=1))


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"


def ok(response):
    """The JSON of an answer that must be a success. Decimals stay exact."""
    assert response.is_success, f"{response.status_code}: {response.text}"
    return json.loads(response.text, parse_float=Decimal) if response.content else None


def problem(response, status):
    """The `detail` of an answer that must be this problem."""
    assert response.status_code == status, f"{response.status_code}: {response.text}"
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


def tool_call(tool, /, **arguments):
    return {"id": unique("call"), "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}


class Api:
    """Requests with one key, to paths under one prefix."""

    def __init__(self, url, key, prefix="/v1"):
        self.url, self.key, self.prefix = url, key, prefix

    def request(self, method, path="", json=None, *, headers=None, **options):
        return pool.request(method, self.url + self.prefix + path, json=json, headers=self._headers(headers), **options)

    def get(self, path="", **params):
        return self.request("GET", path, params={name: value for name, value in params.items() if value is not None})

    def post(self, path="", json=None, **options):
        return self.request("POST", path, json, **options)

    def put(self, path="", json=None, **options):
        return self.request("PUT", path, json, **options)

    def patch(self, path="", json=None, **options):
        return self.request("PATCH", path, json, **options)

    def delete(self, path="", **options):
        return self.request("DELETE", path, **options)

    def stream(self, method, path, headers=None, **options):
        return pool.stream(method, self.url + self.prefix + path, headers=self._headers(headers), **options)

    def all(self, path, field, **params):
        """Every item of a paged list."""
        items, cursor = [], None
        while True:
            page = ok(self.get(path, cursor=cursor, **params))
            items += page[field]
            if (cursor := page["next_cursor"]) is None:
                return items

    def _headers(self, extra):
        return ({"Authorization": f"Bearer {self.key}"} if self.key else {}) | (extra or {})


class Operator(Api):
    def __init__(self, url, key=ADMIN_KEY):
        super().__init__(url, key)

    def tenant(self, **limits):
        made = ok(self.post("/tenants", {"id": unique("tenant")}))
        if limits:
            ok(self.patch(f"/tenants/{made['id']}", {"limits": limits}))
        return Author(self.url, made["key"], made["id"])

    def limit(self, author, **limits):
        ok(self.patch(f"/tenants/{author.tenant}", {"limits": limits}))

    def usage_of(self, author):
        """The tenant's entry in the summary. A cursor is the id that a page begins after."""
        page = ok(self.get("/ops/summary", limit=20, cursor=cursor_of(author.tenant[:-1])))
        return next(each for each in page["tenants"] if each["id"] == author.tenant)


class Author(Api):
    def __init__(self, url, key, tenant):
        super().__init__(url, key)
        self.tenant = tenant

    def character(self, *agents, files=None, name=None, options=None):
        """Saves a character and returns its id. A file that is not text is written as JSON. `options` is `chat`."""
        name = name or unique("character")
        texts = {path: file if isinstance(file, str) else json.dumps(file) for path, file in (files or {}).items()}
        config = {"agents": list(agents)} | ({"chat": options} if options else {})
        ok(self.put(f"/characters/{quote(name, safe='')}", {"config": config, "files": texts}))
        return name

    def conversation(self, character, name=None, **body):
        chat = Chat(self.url, self.key, name or unique("chat"), character)
        ok(chat.put("", {"character": character, **body}))
        return chat

    def chat(self, *agents, files=None, **body):
        """A new conversation with a new character."""
        return self.conversation(self.character(*agents, files=files), **body)

    def token(self, user="ann", **binding):
        """Requests with a new token."""
        return Api(self.url, ok(self.post("/tokens", {"user": user, **binding}))["token"])

    def new_key(self, role, **binding):
        return ok(self.post("/keys", {"role": role, **binding}))["key"]


class Chat(Api):
    """One conversation. `at` gives the same one with a turn and parent on every call."""

    def __init__(self, url, key, name, character, place=None):
        super().__init__(url, key, f"/v1/conversations/{quote(name, safe='')}")
        self.id, self.character, self.place = name, character, place or {}

    def at(self, turn, parent=None):
        place = {"turn": turn} | ({"parent": parent} if parent else {})
        return Chat(self.url, self.key, self.id, self.character, place)

    def via(self, url=None, key=None):
        return Chat(url or self.url, key or self.key, self.id, self.character, self.place)

    def calls(self, *calls, **options):
        return ok(self.post("/tool-calls", {"tool_calls": list(calls), **self.place}, **options))

    def call(self, tool, /, **arguments):
        """The content of a call that must succeed."""
        return self._content(True, tool_call(tool, **arguments))

    def refusal(self, tool, /, **arguments):
        """The content of a call that must fail."""
        return self._content(False, tool_call(tool, **arguments))

    def script(self, script):
        return ok(self.post("/commands", {"script": script, **self.place}))

    def command(self, script):
        """The last output of commands that must all succeed."""
        answer = self.script(script)
        assert answer["remaining"] == "", answer
        return answer["results"][-1]["output"]

    def preload(self, **body):
        return ok(self.post("/preload", body | self.place))

    def read(self, agent):
        return ok(self.get(f"/stores/{agent}", turn=self.place.get("turn")))

    def store(self, agent):
        return self.read(agent)["store"]

    def set_store(self, agent, store):
        return ok(self.put(f"/stores/{agent}", {"store": store}, params=self.place))

    def stat(self, name):
        return self.store(STATS)["stats"][name]["value"]

    def memories(self):
        return self.store(MEMORY)["memories"]

    def say(self, *messages):
        """A text is a user's message. Returns the ids."""
        bodies = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
        return ok(self.post("/messages", {"messages": bodies, **self.place}))["ids"]

    def texts(self):
        return [message["content"] for message in self.all("/messages", "messages", turn=self.place.get("turn"))]

    def head(self):
        return ok(self.get("/head"))["turn"]

    def move_head(self, turn):
        ok(self.put("/head", {"turn": turn}))

    def fork(self, **source):
        fork = Chat(self.url, self.key, unique("fork"), self.character)
        ok(fork.put("", {"character": self.character, "from": {"conversation": self.id, **source}}))
        return fork

    @contextmanager
    def events(self, last_id=None):
        """An iterator of the stream's events, each as (id, type, data)."""
        headers = {} if last_id is None else {"Last-Event-ID": str(last_id)}
        with self.stream("GET", "/events", headers) as response:
            assert response.status_code == 200
            yield _parse_events(response.iter_lines())

    def _content(self, succeeds, call):
        answer = self.calls(call)
        assert answer["results"][0]["ok"] is succeeds, answer
        return answer["messages"][0]["content"]


def _parse_events(lines):
    fields = {}
    for line in lines:
        name, _, value = line.partition(": ")
        fields[name] = value
        if name == "data":
            yield int(fields["id"]), fields["event"], json.loads(value)
