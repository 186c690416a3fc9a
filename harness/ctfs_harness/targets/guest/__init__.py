"""Any file system of the catalogue, crashed in an emulated guest."""
