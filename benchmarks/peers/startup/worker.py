"""A contender's process, for workloads or for a model."""

import sys
from multiprocessing.connection import Connection

from ..contenders import Settings
from ..models.runtimes import Hints
from ..models.worker import ModelSession
from ..record import OURS
from ..worker import Session, serve
from .report import INTERPRETED, NUMPY


def check_compiler(name: str) -> None:
    """Raises if the comparison would be of fusegraph with itself."""
    import fusegraph as fg

    compiler = next(each for each in fg.get_context().components if each.name == "c_compiler")
    if compiler.found == (name == INTERPRETED):
        raise RuntimeError(f"the C compiler of {name} is: {compiler.detail}")


class WorkloadSession(Session):
    def start(self, name: str, settings: Settings) -> str | None:
        if name == NUMPY:
            return self.start_class("with_numpy", "Numpy", settings)
        return super().start(OURS if name == INTERPRETED else name, settings)


class NetworkSession(ModelSession):
    def start(self, name: str, settings: Settings, hints: Hints) -> tuple[str, list[str]]:
        return super().start(OURS if name == INTERPRETED else name, settings, hints)

    def unload(self) -> None:
        self.models, self.variants = {}, {}


class Either:
    """Becomes the kind of session that the first request asks for."""

    session: WorkloadSession | NetworkSession
    check_compiler = staticmethod(check_compiler)

    def start(self, name: str, settings: Settings, hints: Hints | None = None) -> object:
        if hints is None:
            self.session = WorkloadSession()
            return self.session.start(name, settings)
        self.session = NetworkSession()
        return self.session.start(name, settings, hints)

    def __getattr__(self, request: str) -> object:
        return getattr(self.session, request)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])), Either())
