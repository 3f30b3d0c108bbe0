from storystate_workers.sandboxes.limits import HostError


class FileError(HostError):
    """A file call that cannot be done, and that changes nothing."""


class NoSuchFile(FileError):
    def __init__(self, path: str) -> None:
        super().__init__(f"file not found: {path!r}")


class FilesFull(FileError):
    pass
