"""Runs tasks on Ray. The order of steps, the progress and the errors are the command's."""

import logging
import os
from typing import Any

from tokmill import _native
from tokmill._display import Display
from tokmill._errors import FileError, InputError, OutputError, UsageError
from tokmill._options import Keywords, keywords

_WAIT_SECONDS = 0.1


class _LastingError(Exception):
    """An error that another attempt would meet too."""


class _Silent(Display):
    """The job's last task passes all notices on."""

    def notice(self, message: str) -> None:
        pass


def _run(plan: str, step: str, task: int, options: Keywords, environment: dict[str, str]) -> None:
    before = {name: os.environ[name] for name in environment if name in os.environ}
    os.environ.update(environment)
    try:
        _native.read("task", [plan, step, str(task)], options, _Silent(quiet=True))
    except InputError as error:
        if error.line is not None:
            raise _LastingError(error.message) from None
        raise
    finally:
        # Ray gives this process other tasks afterwards, which must not see the credentials.
        for name in environment:
            del os.environ[name]
        os.environ.update(before)


class Cluster:
    def __init__(
        self,
        threads: int,
        memory: int | None,
        resources: list[tuple[str, float]],
        retries: int,
        environment: list[tuple[str, str]],
    ) -> None:
        try:
            import ray
        except ImportError:
            raise UsageError("Ray is not installed", 'pip install "tokmill[ray]"') from None
        self._ray = ray
        self._environment = dict(environment)
        self._options = keywords({"threads": threads, "memory": memory})
        self._needs = {"CPU": threads, **dict(resources), **({"memory": memory} if memory else {})}
        self._task = ray.remote(
            num_cpus=threads,
            memory=memory,
            resources=dict(resources),
            max_retries=retries,
            retry_exceptions=[FileError, InputError, OutputError],
        )(_run)
        self._running: dict[Any, int] = {}
        self._owns_connection = False

    def slots(self) -> int:
        """Comes before all else, and connects unless the caller has."""
        if not self._ray.is_initialized():
            self._ray.init(include_dashboard=False, logging_level=logging.WARNING)
            self._owns_connection = True
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        needs = self._needs.items()
        return sum(int(min(node.get(name, 0) / each for name, each in needs)) for node in nodes)

    def start(self, plan: str, step: str, tasks: list[int]) -> None:
        named = self._task.options(name=f"tokmill {step}")
        # A list of URLs can be long, so all tasks share one copy.
        environment = self._ray.put(self._environment)
        self._running = {
            named.remote(plan, step, task, self._options, environment): task for task in tasks
        }

    def wait(self) -> list[tuple[int, str | None]]:
        waiting = list(self._running)
        self._ray.wait(waiting, timeout=_WAIT_SECONDS)
        ended, _ = self._ray.wait(waiting, num_returns=len(waiting), timeout=0)
        return [(self._running.pop(result), self._failure(result)) for result in ended]

    def _failure(self, result: object) -> str | None:
        try:
            self._ray.get(result)
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            return str(getattr(cause, "message", cause)).strip().split("\n")[0]
        return None

    def cancel(self, tasks: list[int]) -> None:
        unwanted = set(tasks)
        for result in [result for result, task in self._running.items() if task in unwanted]:
            self._ray.cancel(result)
            del self._running[result]

    def close(self) -> None:
        self.cancel(list(self._running.values()))
        if self._owns_connection:
            self._ray.shutdown()
