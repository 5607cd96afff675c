"""The API server, as plain JSON. The typed client costs seven times the CPU and rejects valid pod fields."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Awaitable, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from scalingsweep.api.base import UserError
from scalingsweep.api.sweep import API_VERSION, PLURAL

Object = dict[str, Any]

TIMEOUT_SECONDS = 30
THROTTLED_TRIES = 5
PREFIXES = {
    PLURAL: f"/apis/{API_VERSION}",
    "jobs": "/apis/batch/v1",
    "leases": "/apis/coordination.k8s.io/v1",
}


class ApiError(Exception):
    """The API server answered with an error."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class NotFound(ApiError):
    """404."""


class Conflict(ApiError):
    """409: the object exists already, or has changed since it was read."""


# What a later try may get past.
TRANSIENT = (ApiError, aiohttp.ClientError, OSError)


class Client:
    def __init__(self, transport: ApiClient) -> None:
        self.transport = transport

    async def call(
        self,
        method: str,
        plural: str,
        namespace: str | None,
        name: str = "",
        body: Object | None = None,
        *,
        metadata_only: bool = False,
        **query: str,
    ) -> Object:
        scope = f"/namespaces/{namespace}" if namespace else ""
        path = f"{PREFIXES.get(plural, '/api/v1')}{scope}/{plural}/{name}".rstrip("/")
        headers = {"Content-Type": "application/json"}
        if metadata_only:
            kind = "PartialObjectMetadataList" if method == "GET" and not name else "PartialObjectMetadata"
            headers["Accept"] = f"application/json;as={kind};g=meta.k8s.io;v=v1"
        _, url, headers, _, _ = await self.transport.param_serialize(
            method,
            path,
            query_params=list(query.items()),
            header_params=headers,
            auth_settings=["BearerToken"],
        )
        for retries_left in reversed(range(THROTTLED_TRIES)):
            response = await self.transport.call_api(
                method, url, headers, body, _request_timeout=TIMEOUT_SECONDS
            )
            content = await response.read()
            if response.status != 429 or not retries_left:
                break
            await asyncio.sleep(min(float(response.getheader("Retry-After") or 1), TIMEOUT_SECONDS))
        if response.status >= 400:
            is_json = "json" in (response.getheader("Content-Type") or "")
            message = json.loads(content).get("message", "") if is_json else content.decode(errors="replace")
            raise {404: NotFound, 409: Conflict}.get(response.status, ApiError)(
                response.status, message.strip()
            )
        answer: Object = json.loads(content)
        return answer

    async def find(self, plural: str, namespace: str, name: str) -> Object | None:
        with suppress(NotFound):
            return await self.call("GET", plural, namespace, name)
        return None

    async def select(self, plural: str, namespace: str | None, **query: str) -> list[Object]:
        return (await self.call("GET", plural, namespace, "", None, metadata_only=False, **query))[
            "items"
        ] or []

    async def ensure(self, plural: str, namespace: str, body: Object) -> None:
        """Creates the object unless one of its name exists."""
        with suppress(Conflict):
            await self.call("POST", plural, namespace, body=body, metadata_only=True)


@asynccontextmanager
async def connect(kubeconfig: Path | None, context: str | None) -> AsyncIterator[Client]:
    """As kubectl does: by the kubeconfig, or in a pod by its service account."""
    configuration = Configuration()
    # To trust it is to look for proxies and a .netrc in a thread, at every call.
    configuration.client_session_kwargs = {"trust_env": bool(getproxies())}
    try:
        if kubeconfig or context or "KUBECONFIG" in os.environ or "KUBERNETES_SERVICE_HOST" not in os.environ:
            await config.load_kube_config(kubeconfig and str(kubeconfig), context, configuration)
        else:
            config.load_incluster_config(client_configuration=configuration)
    except config.ConfigException as error:
        raise UserError(f"no cluster to talk to: {error}") from None
    async with ApiClient(configuration) as transport:
        yield Client(transport)


def default_namespace(kubeconfig: Path | None, context: str | None) -> str:
    contexts, current = config.list_kube_config_contexts(kubeconfig and str(kubeconfig))
    chosen = next((each for each in contexts if each["name"] == context), current)
    return str(chosen["context"].get("namespace", "default"))


async def send_together(requests: Iterable[Awaitable[None]]) -> None:
    """Raises an error only when all have ended, or a slow one could land after the next decisions."""
    for outcome in await asyncio.gather(*requests, return_exceptions=True):
        if outcome is not None:
            raise outcome


def version_of(body: Object) -> int:
    """Resource versions of one kind of object are ordered as integers."""
    return int(body["metadata"]["resourceVersion"])
