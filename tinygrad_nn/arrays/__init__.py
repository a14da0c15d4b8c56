"""All that differs between array libraries: dtypes, devices, kernels and random state."""
