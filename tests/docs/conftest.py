from tests.workflows.conftest import _keep_thread_settings  # noqa: F401
