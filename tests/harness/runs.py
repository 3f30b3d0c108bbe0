"""A thin client for one run."""

from tests.harness.clients import ok


class Run:
    """`state` is the run as the last answer gave it."""

    def __init__(self, chat, source=None, **body):
        self.chat = chat
        self.state = ok(chat.post("/runs", ({} if source is None else {"source": source}) | chat.place | body))
        self.path = f"/runs/{self.state['id']}"

    @property
    def status(self):
        return self.state["status"]

    @property
    def vars(self):
        return self.state["vars"]

    @property
    def result(self):
        """`var` of a run that must have succeeded."""
        assert self.status == "succeeded", self.state
        return self.vars

    @property
    def error(self):
        """The error of a run that must have failed."""
        assert self.status == "failed", self.state
        return self.state["error"]

    def send(self, text, headers=None, **body):
        return self.chat.post(f"{self.path}/input", {"text": text, **body}, headers=headers)

    def answer(self, text, **body):
        self.state = ok(self.send(text, **body))
        return self

    def refresh(self):
        self.state = ok(self.chat.get(self.path))
        return self

    def events(self, kind=None, **params):
        return [
            event for event in self.chat.all(f"{self.path}/events", "events", **params) if kind in (None, event["type"])
        ]

    def file(self, path):
        response = self.chat.get(f"/files/{self.state['agent']}/{path}", turn=self.chat.place.get("turn"))
        return response.text if response.is_success else None
