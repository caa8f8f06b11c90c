from tests.causes.conftest import log, report_of

__all__ = ["log", "report_of"]
