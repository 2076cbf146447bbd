"""`tilepipe.explore`: finds the arguments for which a kernel fails."""
