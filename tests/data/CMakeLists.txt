add_library(data_fixtures STATIC fixtures.cpp pickles.cpp)
lockstep_set_up_test_code(data_fixtures lockstep::data LibArchive::LibArchive ZLIB::ZLIB)

lockstep_add_tests(
  data
  SOURCES cifar_test.cpp
          dataset_test.cpp
          download_test.cpp
          http_server.cpp
          hub_test.cpp
          loader_test.cpp
          mnist_test.cpp
          parsers_test.cpp
          prefetch_test.cpp
          sampler_test.cpp
          transforms_test.cpp
  LIBRARIES data_fixtures)
# Parsers are tested on bytes, and downloads with addresses and checksums of the tests' own.
target_include_directories(data_tests PRIVATE ${PROJECT_SOURCE_DIR}/data/src)
