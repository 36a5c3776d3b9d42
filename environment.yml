# All that Lockstep needs, for a user without root:
#
#   conda env create -f environment.yml
#   conda activate lockstep
#   scripts/demo
#
# conda-forge has no Gloo and no stb_image, so CMake downloads those.
name: lockstep
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=14 # The newest that CUDA 12 accepts.
  - cxx-compiler
  - cmake>=3.22
  - ninja
  - ccache
  - python>=3.10
  - cli11
  - fmt
  - gtest
  - gmock
  - libarchive
  - libcurl
  - libjpeg-turbo
  - libpng
  - libtiff
  - libwebp-base
  - nlohmann_json
  - openssl
  - tomlplusplus
  - zlib
  # For a GPU. Delete these to build for the CPU alone.
  - cuda-version=12
  - cuda-nvcc
  - cuda-cudart-static
  - cuda-nvtx-dev
  - libcublas-dev
  - cudnn=9
  - nccl
