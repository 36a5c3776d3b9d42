if(NOT TARGET lockstep_cli)
  return()
endif()

# add_doctor_tests(NAME LABEL CLI_TARGET SOURCE)
function(add_doctor_tests name label cli source)
  lockstep_add_tests(${name} LABEL ${label} SOURCES ${source})
  target_compile_definitions(
    ${name}_tests PRIVATE LOCKSTEP_PROGRAM="$<TARGET_FILE:${cli}>" BUILD_DIR="${PROJECT_BINARY_DIR}"
                          GPU_CHECK="${PROJECT_SOURCE_DIR}/scripts/gpu-check")
  add_dependencies(${name}_tests ${cli})
endfunction()

add_doctor_tests(doctor doctor lockstep_cli no_gpu_test.cpp)

if(NOT TARGET cuda_stand_in)
  return()
endif()

add_executable(lockstep_on_stand_in)
target_link_libraries(lockstep_on_stand_in PRIVATE lockstep_cli_objects)
set_target_properties(
  lockstep_on_stand_in PROPERTIES OUTPUT_NAME lockstep RUNTIME_OUTPUT_DIRECTORY
                                                       ${PROJECT_BINARY_DIR}/tests/cuda/apps)
run_on_stand_in(lockstep_on_stand_in)

add_doctor_tests(doctor_on_stand_in cuda-host lockstep_on_stand_in stand_in_test.cpp)
add_dependencies(doctor_on_stand_in_tests cuda_host_tests gpu_tests train_cifar train_imagenet
                 train_cifar_on_stand_in lockstep_cli)
