"""Launching kernels: options, arguments, the compile cache and the record of launches."""
