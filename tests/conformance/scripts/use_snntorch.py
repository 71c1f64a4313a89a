"""Spiking networks with surrogate gradients: several neurons, encodings and losses."""

import snntorch as snn
import snntorch.functional as SF
import torch
from harness import report, train
from snntorch import spikegen, surrogate, utils
from torch import nn

rates, labels = torch.rand(8, 6), torch.arange(8) % 3
spikes = spikegen.rate(rates, num_steps=5)
report(spikegen.latency(rates[:2], num_steps=5, normalize=True, linear=True), "latency")


def fit(neuron, criterion, series):
    last = snn.Leaky(0.9, threshold=0.3, init_hidden=True, output=True)
    network = nn.Sequential(nn.Linear(6, 12), neuron, nn.Linear(12, 3), last)

    def run():
        utils.reset(network)
        return [torch.stack(x) for x in zip(*map(network, spikes), strict=True)]

    # Under Adam, rounding grows in one neuron until it moves a spike.
    train(torch.optim.SGD(network.parameters(), 0.05), lambda: criterion(*run()), series)
    report(SF.accuracy_rate(run()[0], labels), f"{series}, accuracy")


hidden = {"init_hidden": True, "threshold": 0.3}
fit(
    snn.Leaky(0.8, learn_beta=True, spike_grad=surrogate.fast_sigmoid(), **hidden),
    lambda _, potentials: SF.ce_max_membrane_loss()(potentials, labels),
    "loss",
)
fit(snn.Synaptic(0.7, 0.8, **hidden), lambda x, _: SF.ce_rate_loss()(x, labels), "synaptic")
recurrent = snn.RLeaky(0.8, linear_features=12, **hidden)
fit(recurrent, lambda x, _: SF.mse_count_loss(0.8, 0.2)(x, labels), "recurrent")
memory = snn.SLSTM(12, 12, init_hidden=True, threshold=0.02)
fit(memory, lambda x, _: SF.ce_temporal_loss()(x, labels), "LSTM")
report(snn.LeakyParallel(6, 4, beta=0.9, threshold=0.3)(spikes), "parallel")
