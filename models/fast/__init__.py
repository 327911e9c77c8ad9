"""CPU kernels that compute what the models' `forward` methods do, in less time and memory."""
