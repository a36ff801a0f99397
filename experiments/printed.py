"""The figures that the paper prints."""

# Values a block, L, L2, the noise's variance, bits a value, decibels.
TABLE_1 = [
    (1, 2, 3, 0.01, 2.133, -20.61),
    (1, 2, 6, 0.008, 2.35, -21.10),
    (1, 2, 8, 0.005, 2.625, -22.36),
    (1, 2, 12, 0.003, 2.966, -23.46),
    (1, 2, 16, 0.001, 3.425, -24.41),
    (5, 2**5, 2**2, 0.01, 1.18, -21.78),
    (5, 2**8, 2**5, 0.008, 1.33, -22.33),
    (5, 2**5, 2**14, 0.005, 1.88, -24.49),
    (5, 2**12, 2**8, 0.003, 2.65, -27.04),
    (5, 2**14, 2**6, 0.001, 3.06, -28.84),
]

# The hash's bits, values a block, L, the noise's variance, and the chance of an unseen mismatch.
# N is 2^12 for one value, and 2^27 for five.
TABLE_2 = [
    (1, 1, 2**1, 0.01, 0.131),
    (1, 1, 2**1, 0.008, 0.161),
    (1, 1, 2**3, 0.004, 0.0721),
    (1, 5, 2**5, 0.01, 0.1236),
    (1, 5, 2**7, 0.01, 0.0414),
    (1, 5, 2**8, 0.005, 0.0488),
    (1, 5, 2**10, 0.005, 0.0248),
    (1, 5, 2**14, 0.001, 0.0139),
    (5, 5, 2**5, 0.01, 0.0109),
    (5, 5, 2**10, 0.005, 0.0009),
    (5, 5, 2**14, 0.001, 0.0003),
]

# MNIST: images a block, bits an image, mean squared error.
TABLE_5 = [
    (1, 11.96, 0.0488),
    (1, 8.64, 0.0566),
    (1, 6.865, 0.0635),
    (2, 11.01, 0.0489),
    (2, 7.79, 0.0565),
    (2, 6.2, 0.0618),
]

CIFAR_BEST = 81.24  # Section 5.4's accuracy, in percent, which it calls near-optimal.
# Bits an image, and accuracy.
TABLE_7 = ((4.96, 76.4), (6.5, 78.9), (7.4, 79.8), (11.41, 81.1))
# Section 23.4, likewise: the race, then scalar quantisation.
CANCER = ((7.8, 93.02), (8, 88.37))
CANCER_LEAD = CANCER[0][1] - CANCER[1][1]
