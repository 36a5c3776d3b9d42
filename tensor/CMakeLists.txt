find_package(nlohmann_json 3.9 REQUIRED)

lockstep_add_module(
  tensor
  SOURCES allocator.cpp axes.cpp batch_norm.cpp cat.cpp checks.cpp conv.cpp conv_transpose.cpp
          device.cpp digest.cpp dtype.cpp elementary.cpp elementwise.cpp file_call.cpp files.cpp
          half.cpp layout.cpp
          matmul.cpp memory_pool.cpp pool.cpp print.cpp random.cpp reductions.cpp safetensors.cpp
          shape.cpp stall.cpp tensor.cpp training_ops.cpp upsample.cpp version.cpp views.cpp
          cpu/batch_norm.cpp cpu/conv.cpp cpu/conv_direct.cpp cpu/conv_grouped.cpp
          cpu/cores.cpp cpu/slabs.cpp cpu/stencil.cpp
          cpu/conv_input_grad.cpp cpu/conv_paired.cpp cpu/conv_weight_grad.cpp
          cpu/conv_windows.cpp cpu/conv_winograd.cpp
          cpu/elementwise.cpp cpu/instruction_sets.cpp cpu/matmul.cpp cpu/memory.cpp
          cpu/packed_weight.cpp cpu/parallel.cpp cpu/pointwise_weight_grad.cpp cpu/pool.cpp
          cpu/random.cpp cpu/reductions.cpp cpu/strided_loop.cpp
          cpu/thread_pool.cpp cpu/threads.cpp cpu/training.cpp cpu/winograd_tiles.cpp
          cpu/winograd_weight_grad.cpp cpu/fma_loop.cpp cuda/settings.cpp
          low_rank.cpp cpu/low_rank.cpp
          attention.cpp cpu/attention.cpp indexing.cpp cpu/indexing.cpp padding.cpp
          activations.cpp cpu/activations.cpp layer_norm.cpp cpu/layer_norm.cpp cpu/strassen.cpp
  LIBRARIES Threads::Threads OpenSSL::Crypto
            $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_property(SOURCE src/version.cpp PROPERTY COMPILE_DEFINITIONS
                                             LOCKSTEP_VERSION="${PROJECT_VERSION}")
# Nothing here traps on a NaN, and without this promise a loop with a condition is not vectorised.
target_compile_options(lockstep_tensor PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-trapping-math>)

# The vector kernels are compiled once for each instruction set, and one set is chosen at run time.
# They are optimised in every build type, so that no inline function is left out of line, where the
# linker could pick its AVX-512 copy for a machine without AVX-512.
function(add_instruction_set name)
  set(kernels attention.cpp band.cpp batch_norm.cpp fma_loop.cpp gemm.cpp layer_norm.cpp pack.cpp
              pointwise.cpp pool.cpp sparse_product.cpp strassen.cpp sums.cpp table.cpp
              winograd.cpp)
  list(TRANSFORM kernels PREPEND src/cpu/simd/)
  set_property(SOURCE ${kernels} PROPERTY SKIP_UNITY_BUILD_INCLUSION ON) # It would inline less.
  add_library(lockstep_simd_${name} OBJECT ${kernels})
  target_include_directories(lockstep_simd_${name} PRIVATE src internal)
  target_compile_definitions(lockstep_simd_${name} PRIVATE LOCKSTEP_ISA=${name})
  target_compile_options(lockstep_simd_${name} PRIVATE -O3 ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC would turn the copies in the transforms' short loops into calls of memmove, and on Arm
    # hoist so many loads that a product's sums leave the registers.
    target_compile_options(lockstep_simd_${name} PRIVATE -fno-tree-loop-distribute-patterns
                                                         -fno-schedule-insns)
  endif()
  target_sources(lockstep_tensor PRIVATE $<TARGET_OBJECTS:lockstep_simd_${name}>)
endfunction()

# These kernels are long chains of operations, which run faster interleaved.
set_property(
  SOURCE src/cpu/simd/pointwise.cpp
  PROPERTY COMPILE_OPTIONS -fno-trapping-math
           "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 -mavx2 -mfma)
  # The generic tuning parks addresses in vector registers, and fetching them holds up multiply-adds.
  add_instruction_set(avx512 -mavx512f -mfma -mtune=skylake-avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon -DLOCKSTEP_NEON)
endif()

if(LOCKSTEP_HAS_CUDA)
  add_subdirectory(src/cuda)
else()
  target_sources(lockstep_tensor PRIVATE src/cuda/absent.cpp)
endif()
