"""Raginsky's joint quantizers: each codeword holds a reconstruction and a prediction."""

from sidecode.joint.bounds import codebook_size, excess_bound
from sidecode.joint.own_losses import Loss, phi_divergence
from sidecode.joint.quantizer import JointQuantizer

__all__ = ["JointQuantizer", "Loss", "codebook_size", "excess_bound", "phi_divergence"]
