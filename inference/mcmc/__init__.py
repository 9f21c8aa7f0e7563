"""What kernels are made of: their contract, HMC and NUTS, warm-up and exact draws."""
