"""What runs loops: options, devices, the cache of compiled loops, transfers and the public `Gpu`."""
