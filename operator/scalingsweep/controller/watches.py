"""kopf's part: it watches sweeps, Jobs and pods, and hands each event to the dispatcher.

Only event handlers are used. They add no finalizer, so a sweep can be deleted with the operator down.
"""

import itertools
from typing import Any

import kopf

from scalingsweep.api.sweep import GROUP, PLURAL, VERSION
from scalingsweep.controller import names
from scalingsweep.controller.dispatcher import Dispatcher

WATCH_SECONDS = 25  # a watch that is silently dropped is noticed and renewed a little after this
RESOURCES = (("batch", "v1", "jobs"), ("", "v1", "pods"))


class NoDiffs(kopf.DiffBaseStorage):
    """kopf would copy and compare every object on every event, for handlers that we don't have."""

    def build(self, **_: Any) -> Any:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class Watches:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher

    async def watch(self) -> None:
        """Until SIGTERM or Ctrl-C."""
        registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
        kopf.on.login(registry=registry)(self._log_in)
        kopf.on.cleanup(registry=registry)(self._close)
        kopf.on.event(GROUP, VERSION, PLURAL, registry=registry, id=PLURAL, param=PLURAL)(self._on_event)
        for group, version, plural in RESOURCES:
            kopf.on.event(group, version, plural, registry=registry, id=plural, param=plural)(self._on_event)
            settings.watching.label_selectors[group, version, plural] = names.UID_LABEL
        settings.watching.server_timeout = WATCH_SECONDS
        settings.watching.client_timeout = WATCH_SECONDS + 5
        settings.watching.connect_timeout = 10
        settings.networking.request_timeout = 60
        settings.networking.error_backoffs = itertools.repeat(2)  # to give up would be to go deaf
        settings.persistence.diffbase_storage = NoDiffs()
        settings.posting.enabled = False
        settings.scanning.disabled = True
        namespace = self.dispatcher.namespace
        scope: Any = {"namespaces": [namespace]} if namespace else {"clusterwide": True}
        await kopf.operator(registry=registry, settings=settings, standalone=True, **scope)

    async def _on_event(self, event: Any, param: Any = None, **_: Any) -> None:
        self.dispatcher.dispatch(param, event["object"], deleted=event["type"] == "DELETED")

    async def _close(self, **_: Any) -> None:
        self.dispatcher.stop()

    async def _log_in(self, **_: Any) -> kopf.ConnectionInfo:
        """kopf calls this again when a token has expired."""
        configuration = self.dispatcher.replica.client.transport.configuration
        header = await configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
        return kopf.ConnectionInfo(
            server=configuration.host,
            ca_path=configuration.ssl_ca_cert,
            insecure=not configuration.verify_ssl,
            token=header and header.split()[-1],
            certificate_path=configuration.cert_file,
            private_key_path=configuration.key_file,
            proxy_url=configuration.proxy,
        )
