lockstep_add_tests(
  data
  SOURCES cifar_test.cpp
          dataset_test.cpp
          download_test.cpp
          fixtures.cpp
          http_server.cpp
          loader_test.cpp
          mnist_test.cpp
          parsers_test.cpp
          pickles.cpp
          prefetch_test.cpp
          sampler_test.cpp
          transforms_test.cpp
  LIBRARIES lockstep::data LibArchive::LibArchive ZLIB::ZLIB)
# Parsers are tested on bytes, and downloads with addresses and checksums of the tests' own.
target_include_directories(data_tests PRIVATE ${PROJECT_SOURCE_DIR}/data/src)
