class AgentError(Exception):
    """A call that cannot be done, and that changes nothing.

    The message is for the model, or for whoever typed the command, and says how to correct the call.
    `detail` is for the author, and goes to the debug log and to a command's output.
    """

    def __init__(self, message: str, detail: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.detail = detail or message


class InvalidStore(AgentError):
    pass


class StoreFull(AgentError):
    pass
