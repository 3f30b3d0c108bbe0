"""Play in a terminal: `python play.py [CONVERSATION]`. Started again, it takes up the game where it was left."""

import os
import sys
import time

import httpx

CHARACTER = "sunken-vault"
GAME = {"path": "game.lua", "tools": ["roll_dice", "delta_stat"]}


def play(client: httpx.Client, conversation: str) -> None:
    def send(method: str, path: str, body: object = None) -> dict:
        response = client.request(method, f"/v1/conversations/{conversation}{path}", json=body)
        if response.is_error:
            sys.exit(response.json()["detail"])
        return response.json()

    send("PUT", "", {"character": CHARACTER})
    unfinished = [run for run in send("GET", "/runs")["runs"] if run["status"] in ("running", "waiting")]
    run = unfinished[0] if unfinished else send("POST", "/runs", GAME)
    path, seen = f"/runs/{run['id']}", 0
    while True:
        for event in send("GET", f"{path}/events?after={seen}")["events"]:
            seen = event["seq"]
            if event["type"] == "log":
                print(event["message"])
        if run["status"] == "waiting":
            run = send("POST", f"{path}/input", {"text": input(f"{run['prompt']} "), "seq": run["seq"]})
        elif run["status"] == "running":
            time.sleep(0.5)
            run = send("GET", path)
        else:
            sys.exit(run["error"])


if __name__ == "__main__":
    url = os.environ.get("STORYSTATE_URL", "http://127.0.0.1:8000")
    key = os.environ.get("STORYSTATE_KEY") or sys.exit("Set STORYSTATE_KEY to an author key.")
    try:
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=30) as session:
            play(session, sys.argv[1] if len(sys.argv) > 1 else "vault")
    except (EOFError, KeyboardInterrupt):
        print("\nThe game waits for you.")
    except httpx.TransportError:
        sys.exit(f"{url} is not answering. The game is saved: start the service, then this again.")
