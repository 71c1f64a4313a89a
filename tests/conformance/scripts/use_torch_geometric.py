"""Node and graph classification, by edge lists and by a sparse adjacency matrix."""

import torch
from harness import report, train
from torch.nn import functional as F
from torch_geometric import nn, transforms, utils
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader


def graph(nodes):
    edges = utils.to_undirected(torch.randint(nodes, (2, 4 * nodes)))
    return Data(torch.randn(nodes, 16), edges, y=torch.randint(4, (nodes,)))


def fit(model, series, *structure):
    optimizer = torch.optim.Adam(model.parameters(), 0.005, weight_decay=5e-4)
    train(optimizer, lambda: F.cross_entropy(model(data.x, *structure), data.y), series)


data = graph(300)
fit(nn.GCN(16, 32, 2, 4, dropout=0.2), "loss", data.edge_index)
fit(nn.GAT(16, 32, 2, 4, heads=2), "attention", data.edge_index)
fit(nn.GraphSAGE(-1, 32, 2, 4, aggr="max"), "lazy", data.edge_index)
for layout in torch.sparse_coo, torch.sparse_csr:
    adjacency = transforms.ToSparseTensor(layout=layout)(data.clone()).adj_t
    fit(nn.GCN(16, 32, 2, 4), str(layout), adjacency)

model = nn.GIN(16, 32, 2, 4, norm="layer_norm")
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for batch in DataLoader([graph(n) for n in range(5, 21)], 4, shuffle=True):
    pooled = nn.global_mean_pool(model(batch.x, batch.edge_index, batch=batch.batch), batch.batch)
    loss = F.cross_entropy(pooled, batch.y[batch.ptr[:-1]])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    report(loss, "graphs")
