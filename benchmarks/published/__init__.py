"""Pro kernels with the shapes, tilings and buffering of kernels whose times on an Ascend 950 others have published.

times.csv has each time, and names the function that launches its kernel and checks the result.
"""
