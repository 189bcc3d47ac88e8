"""PropInit and HetSAGE inside ordinary PyG models, on a made-up graph of users and the devices that they share."""

import torch
from torch import nn
from torch_geometric.data import HeteroData
from torch_geometric.nn import HeteroConv, Linear, SAGEConv
from torch_geometric.transforms import RandomNodeSplit, ToUndirected

from propsage.nn import HetSAGE, PropInit


def make_graph():
    """Two communities. Users have no features; a device has one that hints at its community."""
    data = HeteroData()
    data["user"].y = torch.arange(400) % 2
    data["user"].num_nodes = 400
    data["device"].x = torch.randn(200, 1) + 2 * (torch.arange(200) % 2)[:, None]
    user = torch.arange(400).repeat(4)
    data["user", "uses", "device"].edge_index = torch.stack([user, 2 * torch.randint(100, (1600,)) + user % 2])
    return RandomNodeSplit(num_val=0, num_test=0.3)(ToUndirected()(data))


class WithPropInit(nn.Module):
    """PropInit gives every node a vector, and PyG's layers do the rest."""

    def __init__(self, metadata):
        super().__init__()
        self.start = PropInit(metadata, 16, in_channels={"device": 1})
        self.conv = HeteroConv({edge_type: SAGEConv(16, 16) for edge_type in metadata[1]})
        self.head = Linear(16, 2)

    def forward(self, x_dict, edge_index_dict):
        return self.head(self.conv(self.start(x_dict, edge_index_dict), edge_index_dict)["user"].relu())


class WithHetSAGE(nn.Module):
    def __init__(self, metadata):
        super().__init__()
        self.encoder = HetSAGE(metadata, 16, in_channels={"device": 1})
        self.head = Linear(16, 2)

    def forward(self, x_dict, edge_index_dict):
        return self.head(self.encoder(x_dict, edge_index_dict)["user"])


def train(kind):
    """The accuracy on held-out users."""
    torch.manual_seed(0)
    data = make_graph()
    model = kind(data.metadata())
    users = data["user"]
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        outputs = model(data.x_dict, data.edge_index_dict)
        nn.functional.cross_entropy(outputs[users.train_mask], users.y[users.train_mask]).backward()
        optimizer.step()
    predicted = model.eval()(data.x_dict, data.edge_index_dict).argmax(1)
    return (predicted == users.y)[users.test_mask].float().mean().item()


if __name__ == "__main__":
    for kind in (WithPropInit, WithHetSAGE):
        print(f"{kind.__name__}: {train(kind):.2f}")
