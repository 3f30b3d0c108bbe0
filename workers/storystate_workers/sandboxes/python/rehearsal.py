from typing import Any


async def rehearse(tool: str, args: dict[str, Any], store: dict[str, Any], *_: object) -> str:
    store.setdefault("items", []).append({"name": args["name"]})
    return f"{tool} {len(store['items'])}"
