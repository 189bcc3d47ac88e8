"""Working out keys, links, times and column kinds from names and values together."""

from propsage.discovery.assembly import discover
from propsage.discovery.examples import discover_examples
from propsage.schema import Discovery

__all__ = ["Discovery", "discover", "discover_examples"]
