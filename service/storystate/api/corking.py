"""uvicorn writes an answer's head and its body apart, which costs both ends a system call, and the network a packet."""

import asyncio


class CorkedTransport:
    """For one answer. Its first write waits for the second, or else for the next turn of the loop."""

    __slots__ = ("_has_begun", "_held", "_transport", "is_closing")

    def __init__(self, transport: asyncio.Transport) -> None:
        self.is_closing = transport.is_closing
        self._transport = transport
        self._has_begun = False
        self._held = b""

    def write(self, data: bytes) -> None:
        if not self._has_begun:
            self._has_begun, self._held = True, data
            asyncio.get_running_loop().call_soon(self._flush)
        elif self._held:
            held, self._held = self._held, b""
            self._transport.writelines((held, data))
        else:
            self._transport.write(data)

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def _flush(self) -> None:
        if self._held and not self.is_closing():
            self.write(b"")
