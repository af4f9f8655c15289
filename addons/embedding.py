"""A mitmproxy Master whose addons and options never change, which makes it cheaper to run."""

import functools
import logging
from collections.abc import Callable, Sequence

from mitmproxy import hooks, http
from mitmproxy.addonmanager import AddonManager
from mitmproxy.master import Master
from mitmproxy.options import Options

from addons import http1


class _FixedAddons(AddonManager):
    """Looks each hook up once, and lets no exception out: some would leave a flow hanging."""

    def __init__(self, master: Master) -> None:
        super().__init__(master)  # type: ignore[no-untyped-call]
        self._handlers = functools.cache(self._find_handlers)

    def _find_handlers(self, name: str) -> list[Callable[..., None]]:
        return [getattr(addon, name) for addon in self.chain if hasattr(addon, name)]

    async def handle_lifecycle(self, event: hooks.Hook) -> None:
        arguments = event.args()
        for handler in self._handlers(event.name):
            try:
                handler(*arguments)
            except Exception:
                logging.exception("A hook failed.")


def embed(addons: Sequence[object], **settings: object) -> Master:
    """The addons' hooks run in this order, and none may be a coroutine."""
    http1.install()
    # A debugging aid that checks each message's types, for a tenth of the time of a call.
    http.MessageData.__post_init__ = lambda self: None  # type: ignore[method-assign]
    options = Options()
    master = Master(options)
    master.addons = _FixedAddons(master)
    master.addons.add(*addons)  # type: ignore[no-untyped-call]
    options.update(**settings)  # type: ignore[no-untyped-call]
    # Each read of an option would otherwise make a deep copy.
    vars(options).update({name: getattr(options, name) for name, _ in options.items()})  # type: ignore[no-untyped-call]
    return master
