add_subdirectory(stand_in)
include(BackendOnHost.cmake)

# Tests that hold on any GPU. They are linked twice: to the stand-in, and to the real thing.
add_library(device_suite OBJECT cuda_device.cpp)
lockstep_set_up_test_code(device_suite lockstep::lockstep)

lockstep_add_tests(cuda_host LABEL cuda-host SOURCES LIBRARIES conformance_suite device_suite)
run_on_stand_in(cuda_host_tests)

# One test for CTest, because a process takes seconds to open a GPU.
add_executable(gpu_tests gpu_main.cpp)
lockstep_set_up_test_code(gpu_tests conformance_suite device_suite)
add_test(NAME gpu COMMAND gpu_tests)
set_tests_properties(gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 600)

foreach(app train_mnist train_cifar)
  add_executable(${app}_on_stand_in ${PROJECT_SOURCE_DIR}/apps/${app}.cpp)
  target_link_libraries(${app}_on_stand_in PRIVATE lockstep_train)
  set_target_properties(${app}_on_stand_in PROPERTIES OUTPUT_NAME ${app} RUNTIME_OUTPUT_DIRECTORY apps)
  run_on_stand_in(${app}_on_stand_in)
endforeach()
