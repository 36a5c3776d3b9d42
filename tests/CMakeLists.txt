find_package(GTest REQUIRED)
include(GoogleTest)

# lockstep_set_up_test_code(TARGET [library...])
function(lockstep_set_up_test_code target)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${target} PUBLIC ${ARGN} lockstep_internal GTest::gmock)
  # Optimising test bodies doubles the build time and gains nothing.
  target_compile_options(${target} PRIVATE -O0)
endfunction()

# lockstep_add_tests(NAME [LABEL label] SOURCES file... [LIBRARIES target...])
#
# Builds one test program. Its tests carry the label, by default NAME, for `ctest -L`.
function(lockstep_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;LIBRARIES")
  if(NOT arg_LABEL)
    set(arg_LABEL ${name})
  endif()
  add_executable(${name}_tests ${arg_SOURCES})
  lockstep_set_up_test_code(${name}_tests ${arg_LIBRARIES} GTest::gmock_main)
  # The other tests mean the same on a machine with a GPU.
  if(NOT arg_LABEL MATCHES "^(gpu|cuda-host)$")
    set(environment ENVIRONMENT CUDA_VISIBLE_DEVICES=)
  endif()
  gtest_discover_tests(
    ${name}_tests
    TEST_PREFIX ${name}.
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${arg_LABEL} TIMEOUT 300 ${environment})
endfunction()

# Runs some of NAME's tests once more, without the shared memory that ranks on one machine use.
function(lockstep_repeat_over_tcp name filter)
  add_test(NAME ${name}.over_tcp COMMAND ${name}_tests --gtest_filter=${filter})
  set_tests_properties(
    ${name}.over_tcp PROPERTIES LABELS ${name} TIMEOUT 300 ENVIRONMENT
                                "CUDA_VISIBLE_DEVICES=;LOCKSTEP_SHARED_MEMORY=0")
endfunction()

# A script that takes the path of train_mnist, and exits with 77 to be skipped.
function(lockstep_add_script_test label script)
  add_test(NAME ${label}.${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}
                                           $<TARGET_FILE:train_mnist>)
  set_tests_properties(${label}.${script} PROPERTIES LABELS ${label} TIMEOUT 300 SKIP_RETURN_CODE 77
                                                     ENVIRONMENT CUDA_VISIBLE_DEVICES=)
endfunction()

foreach(folder tensor ops autograd nn data dist faults fuzz races)
  add_subdirectory(${folder})
endforeach()
if(LOCKSTEP_HAS_TRAIN)
  add_subdirectory(train)
endif()
if(LOCKSTEP_BUILD_APPS)
  foreach(folder apps cluster exercises launch lessons package report docs)
    add_subdirectory(${folder})
  endforeach()
endif()
# The stand-in switches stacks and protects memory, which the sanitizers cannot follow.
if(LOCKSTEP_HAS_CUDA AND LOCKSTEP_BUILD_APPS AND NOT LOCKSTEP_SANITIZE)
  if(LOCKSTEP_CUDNN_VERSION VERSION_LESS 9.8)
    message(WARNING "Leaving out the CUDA tests, which need cuDNN 9.8: this is ${LOCKSTEP_CUDNN_VERSION}")
  else()
    add_subdirectory(cuda)
  endif()
endif()
add_subdirectory(doctor)
add_subdirectory(bench)
