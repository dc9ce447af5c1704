"""The `traces` section."""

from evalconf.config.base import Section


class Traces(Section):
    pass
