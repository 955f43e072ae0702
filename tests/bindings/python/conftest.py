"""Reporting to Automake, and the fixtures that several files use."""

import faulthandler
import os

import pytest

import faro
import jobs


class Tap:
    """Writes one line of TAP for each test, so that `make check` counts it."""

    def __init__(self, descriptor):
        os.set_inheritable(descriptor, False)
        self.out = os.fdopen(descriptor, "w", buffering=1)
        self.count = 0

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.write(report)

    def pytest_collectreport(self, report):
        if not report.passed:
            self.write(report)

    def write(self, report):
        self.count += 1
        name = report.nodeid.rpartition("/")[2].replace("#", "")
        skip = f" # SKIP {report.longrepr[2]}" if report.skipped else ""
        print(f"{'not ok' if report.failed else 'ok'} {self.count} {name}{skip}", file=self.out)

    def pytest_unconfigure(self):
        print(f"1..{self.count}", file=self.out)
        self.out.close()


def pytest_configure(config):
    if descriptor := os.environ.pop("FARO_TEST_TAP_FD", None):
        config.pluginmanager.register(Tap(int(descriptor)))


@pytest.fixture(autouse=True)
def fail_instead_of_hanging():
    faulthandler.dump_traceback_later(5 * jobs.TIMEOUT, exit=True, file=2)
    yield
    faulthandler.cancel_dump_traceback_later()


@pytest.fixture
def ctx():
    with faro.init() as context:
        yield context
