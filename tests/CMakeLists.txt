find_package(GTest REQUIRED)
include(GoogleTest)

# lockstep_add_tests(NAME SOURCES file... [LIBRARIES target...])
#
# Builds one test program. Its tests carry the label NAME, for `ctest -L NAME`.
function(lockstep_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_tests ${arg_SOURCES})
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_tests PRIVATE ${arg_LIBRARIES} lockstep_internal GTest::gmock_main)
  # Optimising test bodies doubles the build time and gains nothing.
  if(NOT LOCKSTEP_SANITIZE)
    target_compile_options(${name}_tests PRIVATE -O1)
  endif()
  gtest_discover_tests(
    ${name}_tests
    TEST_PREFIX ${name}.
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${name} TIMEOUT 300)
endfunction()

foreach(folder tensor ops autograd nn data dist)
  add_subdirectory(${folder})
endforeach()
if(LOCKSTEP_BUILD_APPS)
  foreach(folder apps launch package)
    add_subdirectory(${folder})
  endforeach()
endif()
