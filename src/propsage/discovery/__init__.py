"""Working out keys, links, times and column kinds from names and values together."""

from propsage.discovery.assembly import discover, is_link
from propsage.discovery.examples import discover_examples
from propsage.schema import Discovery

__all__ = ["Discovery", "discover", "discover_examples", "is_link"]
