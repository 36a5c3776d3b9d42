# A fake of the CUDA runtime, cuBLAS, cuDNN and NCCL that runs on the host: see README.md.

set(sources
    arrays.cpp capture.cpp convolution.cpp cublas.cpp cudnn.cpp cudnn_real.cpp cudnn_records.cpp
    environment.cpp events.cpp faults.cpp fiber.cpp gpus.cpp graph_calls.cpp grid.cpp launch.cpp
    libraries.cpp machine.cpp memory.cpp memory_calls.cpp nccl.cpp nccl_communicator.cpp
    nccl_exchange.cpp nccl_fabric.cpp stream_calls.cpp streams.cpp)
list(TRANSFORM sources PREPEND src/)

# As objects, its definitions come before those of any archive, such as the real runtime.
add_library(cuda_stand_in OBJECT ${sources})
target_include_directories(cuda_stand_in BEFORE PUBLIC include)
target_include_directories(
  cuda_stand_in SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${LOCKSTEP_cudnn_INCLUDE_DIR}
                              ${LOCKSTEP_nccl_INCLUDE_DIR})
target_include_directories(cuda_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/tensor/include
                                                 ${PROJECT_SOURCE_DIR}/tensor/internal)
target_link_libraries(cuda_stand_in PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(
  src/libraries.cpp PROPERTIES COMPILE_DEFINITIONS
                               CUDNN_HEADER="${LOCKSTEP_cudnn_INCLUDE_DIR}/cudnn_graph.h")

# Only the loops gain from more optimisation than is cheap to compile.
target_compile_options(cuda_stand_in PRIVATE -O1)
set_source_files_properties(src/arrays.cpp src/convolution.cpp src/grid.cpp
                            PROPERTIES COMPILE_OPTIONS "-O2;-ffp-contract=off")

set(self_tests capture_test.cpp cublas_test.cpp cudnn_test.cpp graph_test.cpp nccl_test.cpp
               runtime_test.cpp)
list(TRANSFORM self_tests PREPEND self_test/)
lockstep_add_tests(stand_in LABEL cuda-host SOURCES ${self_tests} self_test/helpers.cpp
                   self_test/kernels.cpp LIBRARIES cuda_stand_in)
target_include_directories(stand_in_tests PRIVATE ${PROJECT_SOURCE_DIR}/tensor/include)
set_source_files_properties(
  self_test/kernels.cpp PROPERTIES COMPILE_OPTIONS
                                   "-fsanitize=alignment;-fsanitize-undefined-trap-on-error")
