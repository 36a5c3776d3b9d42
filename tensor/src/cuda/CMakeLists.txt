# The parts are apart because the tests' stand-in for a GPU compiles the first two again, and
# replaces the third.

add_library(lockstep_cuda_host OBJECT conv.cpp conv_plan.cpp cuda_backend.cpp cudnn.cpp devices.cpp
                                      graph.cpp graph_arguments.cpp matmul.cpp memory.cpp
                                      runtime.cpp timing.cpp uploader.cpp)

set(kernels batch_norm.cu batch_norm_backward.cu clip_norm.cu conversions.cu dense.cu
            elementwise.cu input.cu loss.cu loss_scaling.cu low_rank.cu optimizers.cu pool.cu
            random.cu reductions.cu tree_reduce.cu attention.cu attention_backward.cu indexing.cu
            activations.cu layer_norm.cu)
list(TRANSFORM kernels PREPEND kernels/)
add_library(lockstep_cuda_kernels OBJECT ${kernels})
target_compile_options(lockstep_cuda_kernels PRIVATE ${LOCKSTEP_NVCC_FLAGS})

add_library(lockstep_cuda_loader OBJECT find_function.cpp)
target_compile_definitions(
  lockstep_cuda_loader PRIVATE LOCKSTEP_TOOLKIT_LIBRARIES="${CUDAToolkit_LIBRARY_DIR}"
                               LOCKSTEP_CUDNN_HEADER="${LOCKSTEP_cudnn_INCLUDE_DIR}/cudnn_graph.h"
                               LOCKSTEP_NCCL_HEADER="${LOCKSTEP_nccl_INCLUDE_DIR}/nccl.h")

foreach(part lockstep_cuda_host lockstep_cuda_kernels lockstep_cuda_loader)
  target_include_directories(${part} PRIVATE ${PROJECT_SOURCE_DIR}/tensor/include
                                             ${PROJECT_SOURCE_DIR}/tensor/src)
  target_link_libraries(${part} PRIVATE lockstep_internal lockstep_cuda_headers)
  target_sources(lockstep_tensor PRIVATE $<TARGET_OBJECTS:${part}>)
endforeach()
target_link_libraries(lockstep_tensor PRIVATE $<LINK_ONLY:CUDA::cudart_static> ${CMAKE_DL_LIBS})
