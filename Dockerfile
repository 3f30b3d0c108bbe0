ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV UV_PROJECT_ENVIRONMENT=/opt/storystate UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never UV_NO_CACHE=1
RUN pip install --no-cache-dir uv==0.13.15
WORKDIR /src
COPY pyproject.toml uv.lock README.md ./
RUN uv sync --locked --no-default-groups --no-install-project
COPY service service
COPY workers workers
COPY deploy/build_hook.py deploy/
COPY examples/innkeeper examples/innkeeper
# The wheel's build only warns if it cannot fetch the chart library. Here that is an error.
RUN uv sync --locked --no-default-groups --no-editable \
    && /opt/storystate/bin/python -m storystate.console.install_charts \
    && /opt/storystate/bin/python -m storystate.console.install_monaco \
    && /opt/storystate/bin/python -m storystate_workers.sandboxes.python.build /opt/cache/storystate \
    && chmod -R a+rX /opt/cache

FROM ${BASE}
# Redis is for `serve` with no STORYSTATE_REDIS_URL. Debian keeps only the latest build of a package, so none is pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends redis-server tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /data storystate \
    && install --directory --owner 10001 --group 10001 --mode 0700 /data
# Both stay root's, so the service cannot change its own code or the engine that it loads.
COPY --from=build /opt/storystate /opt/storystate
COPY --from=build /opt/cache /opt/cache
ENV PATH=/opt/storystate/bin:$PATH XDG_CACHE_HOME=/opt/cache STORYSTATE_DATA_DIR=/data
USER 10001:10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["tini", "--", "storystate"]
CMD ["serve", "--host", "0.0.0.0"]
