"""Both papers' models as plain torch modules, which take PyG's dictionaries and do not need PyG."""

from propsage.nn.modules import HetSAGE, PropInit

__all__ = ["HetSAGE", "PropInit"]
