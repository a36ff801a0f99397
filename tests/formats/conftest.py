from cli.conftest import attempt, run, served  # noqa: F401
