# A benchmark of the launches and bytes of a training step: see docs/measurements.md.

add_executable(count_launches kernel_names.cpp main.cpp tensor_sizes.cpp)
target_include_directories(count_launches PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(count_launches PRIVATE lockstep_vision lockstep_internal)
target_compile_options(count_launches PRIVATE -O0)
set_target_properties(count_launches PROPERTIES RUNTIME_OUTPUT_DIRECTORY ../apps)
run_on_stand_in(count_launches)

# TensorAccess::bytes and TensorAccess::mutable_bytes, for tensor_sizes.cpp.
set(bytes _ZN8lockstep8internal12TensorAccess5bytesERKNS_6TensorE)
set(mutable_bytes _ZN8lockstep8internal12TensorAccess13mutable_bytesERNS_6TensorE)
target_compile_definitions(count_launches PRIVATE TENSOR_BYTES_SYMBOL="${bytes}"
                                                  TENSOR_MUTABLE_BYTES_SYMBOL="${mutable_bytes}")
target_link_options(count_launches PRIVATE LINKER:--wrap=${bytes},--wrap=${mutable_bytes})
