add_subdirectory(stand_in)
include(BackendOnHost.cmake)
add_subdirectory(count_launches)

# Tests that hold on any GPU. They are linked twice: to the stand-in, and to the real thing.
add_library(
  device_suite OBJECT portable/batching_test.cpp portable/cuda_device.cpp portable/graph_task.cpp
                      portable/compression_test.cpp
                      portable/graph_test.cpp portable/helpers.cpp portable/loader_test.cpp
                      portable/ranks_test.cpp portable/tensors_test.cpp portable/training_test.cpp)
lockstep_set_up_test_code(device_suite lockstep::lockstep test_toy_task)

add_library(nvtx_listener MODULE on_host/nvtx_listener.cpp)
target_link_libraries(nvtx_listener PRIVATE lockstep_cuda_headers)

lockstep_add_tests(
  cuda_host LABEL cuda-host
  SOURCES on_host/batched_launches_test.cpp on_host/graph_apps_test.cpp
          on_host/graph_ranks_test.cpp on_host/input_cost_test.cpp on_host/nccl_faults_test.cpp
          on_host/plans_test.cpp on_host/precision_test.cpp on_host/stream_orders.cpp
          on_host/trace_test.cpp on_host/trainer_test.cpp on_host/warm_step_test.cpp
          on_host/workers_test.cpp
          on_host/slow_links_test.cpp on_host/augmentation_test.cpp on_host/model_ema_test.cpp
          on_host/muon_test.cpp on_host/transformer_test.cpp on_host/embedding_test.cpp
  LIBRARIES conformance_suite device_suite lockstep_train_internal test_workspace)
run_on_stand_in(cuda_host_tests)
target_compile_definitions(cuda_host_tests PRIVATE STAND_IN_APPS="${CMAKE_CURRENT_BINARY_DIR}/apps"
                                                   NVTX_LISTENER="$<TARGET_FILE:nvtx_listener>")
add_dependencies(cuda_host_tests train_mnist_on_stand_in train_cifar_on_stand_in wave_on_stand_in
                 train_mnist lockstep_cli nvtx_listener)

lockstep_add_tests(launch_count LABEL cuda-host SOURCES on_host/launch_count_test.cpp)
target_compile_definitions(launch_count_tests
                           PRIVATE STAND_IN_APPS="${CMAKE_CURRENT_BINARY_DIR}/apps")
add_dependencies(launch_count_tests count_launches)

lockstep_add_tests(cuda SOURCES real_libraries_test.cpp LIBRARIES test_workspace)

# One test for CTest, because a process takes seconds to open a GPU.
add_executable(gpu_tests gpu_main.cpp)
lockstep_set_up_test_code(gpu_tests conformance_suite device_suite)
add_test(NAME gpu COMMAND gpu_tests)
set_tests_properties(gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 TIMEOUT 600)

set(apps train_mnist train_cifar wave)
set(mains apps/train_mnist.cpp apps/train_cifar.cpp examples/wave/main.cpp)
foreach(app main IN ZIP_LISTS apps mains)
  add_executable(${app}_on_stand_in ${PROJECT_SOURCE_DIR}/${main})
  target_link_libraries(${app}_on_stand_in PRIVATE lockstep_vision)
  set_target_properties(${app}_on_stand_in PROPERTIES OUTPUT_NAME ${app} RUNTIME_OUTPUT_DIRECTORY apps)
  run_on_stand_in(${app}_on_stand_in)
endforeach()
