"""`tilepipe fix`: repairs the synchronisation of a script's kernels in their source."""
