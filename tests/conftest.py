import os
import tempfile

import pytest
from hypothesis import settings

from support.forks import usual_variables
from support.simulator import simulator_process

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

AMBIENT = (
    *("OPENAI_", "OPENROUTER_", "AZURE_", "GEMINI_", "GOOGLE_", "DEEPSEEK_", "ANTHROPIC_"),
    *("AWS_", "BEDROCK_", "VLLM_", "OLLAMA_", "LLAMACPP_", "HF_"),
)


def pytest_configure(config):
    """Sets the variables that a process reads once, when it starts."""
    # Hundreds of processes are started, and each would compile the package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # Few users set it, and it hides a missing flush.
    os.environ.pop("PYTHONUNBUFFERED", None)
    # The tests already use every core, and BLAS's idle threads spin.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Otherwise matplotlib would list the machine's fonts again in each test's empty cache.
    fonts = tempfile.TemporaryDirectory(prefix="demur-matplotlib-")
    config.add_cleanup(fonts.cleanup)
    os.environ["MPLCONFIGDIR"] = fonts.name
    usual_variables()


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """Each test runs in its own folder, with none of the developer's keys, proxies or caches."""
    for name in list(os.environ):
        if name.startswith(AMBIENT) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub-cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("DEMUR_BACKOFF_S", "0.01")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def simulator():
    with simulator_process() as running:
        yield running
