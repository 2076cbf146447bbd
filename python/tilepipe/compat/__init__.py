"""The modules that code written for the device imports, served under their own names."""
