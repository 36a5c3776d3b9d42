# The oldest versions that Lockstep supports: those of Ubuntu 22.04, and Colab's CUDA libraries.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=11.4
  - sysroot_linux-64=2.34
  - cmake=3.22
  - python=3.10
  - cli11=2.3
  - fmt=8.1
  - gtest=1.11
  - gmock=1.11
  - libtiff=4.3
  - nlohmann_json=3.10.5
  - cuda-nvcc=12.4
  - cuda-cudart-static
  - cuda-nvtx-dev
  - libcublas-dev
  - libarchive
  - libcurl
  - libpng
  - libwebp-base
  - ninja
  - openssl
  - pip
  - zlib
