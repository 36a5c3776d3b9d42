add_library(data_fixtures STATIC fixtures.cpp pickles.cpp picture_builders.cpp torch_files.cpp)
lockstep_set_up_test_code(data_fixtures lockstep::data LibArchive::LibArchive ZLIB::ZLIB)

add_library(test_http_server STATIC http_server.cpp)
lockstep_set_up_test_code(test_http_server lockstep::tensor)

lockstep_add_tests(
  data
  SOURCES cifar_test.cpp
          dataset_test.cpp
          download_test.cpp
          hub_test.cpp
          loader_test.cpp
          mnist_test.cpp
          parsers_test.cpp
          prefetch_test.cpp
          retry_test.cpp
          sampler_test.cpp
          transforms_test.cpp
  LIBRARIES data_fixtures test_http_server)
# Parsers are tested on bytes, and downloads with addresses and checksums of the tests' own.
target_include_directories(data_tests PRIVATE ${PROJECT_SOURCE_DIR}/data/src)

lockstep_add_tests(torch_file LABEL data SOURCES torch_file_test.cpp LIBRARIES data_fixtures)

lockstep_add_tests(augmentation LABEL data SOURCES batch_augmentation_test.cpp
                   trivial_augment_test.cpp LIBRARIES lockstep::data)
target_include_directories(augmentation_tests PRIVATE ${PROJECT_SOURCE_DIR}/data/src)

lockstep_add_tests(
  pictures LABEL data
  SOURCES gif_test.cpp image_folder_test.cpp picture_file_test.cpp picture_memory_test.cpp
          scaling_test.cpp tiff_handlers_test.cpp
  LIBRARIES data_fixtures TIFF::TIFF)
target_include_directories(pictures_tests PRIVATE ${PROJECT_SOURCE_DIR}/data/src)
target_compile_definitions(pictures_tests
                           PRIVATE PICTURES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/pictures")
if(TARGET lockstep_cli)
  target_sources(pictures_tests PRIVATE command_test.cpp)
  target_compile_definitions(pictures_tests PRIVATE LOCKSTEP_PROGRAM="$<TARGET_FILE:lockstep_cli>")
  add_dependencies(pictures_tests lockstep_cli)
endif()

add_executable(loader_benchmark loader_benchmark.cpp)
target_link_libraries(loader_benchmark PRIVATE lockstep::data)
