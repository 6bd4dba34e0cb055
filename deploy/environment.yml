# From the root of the repository: conda env create --file deploy/environment.yml
# Create it on a file system that the compute nodes share, so that the driver and the workers run the same code.
name: elpgv
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - jupyterlab
  - pip
  - pip:
      # The package and its pinned dependencies. conda runs pip in this file's folder.
      - ..[dashboard]
