"""The yardstick: a Litestar handler that runs one script on Redis, and does nothing else."""

import sys

import uvicorn
from litestar import Litestar, post
from litestar.params import JSONBody
from redis.asyncio import Redis

from storystate.contracts.calls import CallTools

if __name__ == "__main__":
    script = Redis.from_url(sys.argv[1]).register_script("return redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])")

    @post("/")
    async def write(data: JSONBody[CallTools]) -> dict[str, int]:
        call = data.tool_calls[0].function
        return {"added": await script(["bare"], [call.name, call.arguments])}

    app = Litestar([write], openapi_config=None, logging_config=None)
    uvicorn.run(
        app, port=int(sys.argv[2]), loop="uvloop", http="httptools", log_level="warning", timeout_keep_alive=600
    )
