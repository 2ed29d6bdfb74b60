# conda supplies Python and a CPU build of torch; the dependencies come from pyproject.toml.
# For a GPU, write pytorch-gpu in place of pytorch-cpu.
name: physnb
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - pytorch-cpu>=2.11
  - torchvision
  - pip
  - pip:
      - --editable .[notebooks,test]
