"""Secrets that `serve` made, kept in the data folder where only their owner can read them."""

import secrets
from pathlib import Path

ADMIN_KEY_FILE = "admin.key"
EXAMPLE_KEY_FILE = "example.key"


def read_key(file: Path) -> str | None:
    return file.read_text().strip() if file.exists() else None


def save_key(file: Path, key: str) -> str:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.touch(mode=0o600)
    file.write_text(key + "\n")
    return key


def admin_key(data_dir: Path) -> str:
    file = data_dir / ADMIN_KEY_FILE
    return read_key(file) or save_key(file, f"ss_{secrets.token_urlsafe(32)}")
