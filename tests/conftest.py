import os
from pathlib import Path

import pytest

from mgir_specat.commands import main


@pytest.fixture(scope="session", autouse=True)
def scene_cache(tmp_path_factory):
    """Converted scenes stay out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MGIR_SPECAT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def shared_data():
    """The folder of real scenes, masks and reference vectors."""
    folder = os.environ.get("MGIR_SPECAT_TEST_DATA")
    if not folder:
        pytest.skip("MGIR_SPECAT_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def cli(capsys):
    """Run `mgir-specat ARGS` in this process; gives what it printed, as `.out` and `.err`."""

    def run(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        return capsys.readouterr()

    return run


@pytest.fixture
def refused(cli, capsys):
    """Run a command that must end as a user's mistake; gives the message."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            cli(*arguments)
        assert stop.value.code == 2
        return capsys.readouterr().err.split("error: ", 1)[1]

    return run
