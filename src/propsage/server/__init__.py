"""`propsage serve`: HTTP in, JSON out."""

from propsage.server.running import serve

__all__ = ["serve"]
