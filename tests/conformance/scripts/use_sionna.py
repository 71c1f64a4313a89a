"""A link that learns its constellation; then channel codes, OFDM and a MIMO equaliser."""

import torch
from harness import report, train
from sionna.phy import channel, config, fec, mapping, mimo, ofdm, utils

config.seed = 1
source, awgn = mapping.BinarySource(), channel.AWGN()
points = torch.view_as_real(mapping.Constellation("qam", 4)()).clone().requires_grad_()
constellation = mapping.Constellation(
    "custom", 4, points=torch.view_as_complex(points), normalize=True, center=True
)
mapper = mapping.Mapper(constellation=constellation)
demapper = mapping.Demapper("app", constellation=constellation)
noise = utils.ebnodb2no(6.0, 4, 0.5)


def send(bits):
    constellation.points = torch.complex(*points.unbind(-1))
    return demapper(awgn(mapper(bits), noise), noise)


def loss():
    bits = source([16, 32])
    return torch.nn.functional.binary_cross_entropy_with_logits(send(bits), bits)


train(torch.optim.Adam([points], 5e-3), loss)

bits = source([2, 32])
ldpc, polar = fec.ldpc.LDPC5GEncoder(32, 64), fec.polar.Polar5GEncoder(32, 64)
convolution = fec.conv.ConvEncoder(rate=1 / 2, constraint_length=3)
with torch.no_grad():
    report(fec.ldpc.LDPC5GDecoder(ldpc, num_iter=2, hard_out=False)(send(ldpc(bits))), "ldpc")
    report(fec.polar.Polar5GDecoder(polar)(send(polar(bits))), "polar")
    decoded = fec.conv.ViterbiDecoder(encoder=convolution)(send(convolution(bits)))
    report(utils.compute_ber(bits, decoded), "viterbi")
    symbols = mapper(bits).reshape(8, 2)

received, gains = channel.FlatFadingChannel(2, 4, return_channel=True)(symbols, noise)
report(mimo.lmmse_equalizer(received, gains, noise * torch.eye(4, dtype=torch.cfloat))[0], "lmmse")
report(ofdm.OFDMDemodulator(8, 0, 2)(ofdm.OFDMModulator(2)(symbols.reshape(1, 2, 8))), "ofdm")
tdl = channel.tr38901.TDL("A", 100e-9, 3.5e9, max_speed=10.0)
report(tdl(1, 2, 1e4)[0], "taps")
report(channel.RayleighBlockFading(1, 2, 1, 2)(2, 3)[0], "rayleigh")
