# Decides LOCKSTEP_HAS_CUDA, and sets up the compiler for the kernels. Only the CUDA runtime is
# linked, statically. cuBLAS, cuDNN and NCCL are opened at run time, so their headers are enough.

set(LOCKSTEP_HAS_CUDA OFF)
if(NOT LOCKSTEP_CUDA)
  return()
endif()

# Each nvcc refuses host compilers and C libraries that are newer than itself.
function(lockstep_nvcc_works result)
  separate_arguments(flags UNIX_COMMAND "${CMAKE_CUDA_FLAGS} $ENV{CUDAFLAGS}")
  foreach(host IN ITEMS ${CMAKE_CUDA_HOST_COMPILER} $ENV{CUDAHOSTCXX})
    list(APPEND flags -ccbin=${host})
  endforeach()
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${flags} -std=c++20 -x cu --ptx /dev/null
                          -o ${PROJECT_BINARY_DIR}/CMakeFiles/empty.ptx
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  string(COMPARE EQUAL "${status}" 0 works)
  set(${result} ${works} PARENT_SCOPE)
endfunction()

find_package(CUDAToolkit 12.0 QUIET)
set(missing "")
if(CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  find_path(LOCKSTEP_cudnn_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_path(LOCKSTEP_nccl_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  if(NOT LOCKSTEP_cudnn_INCLUDE_DIR)
    list(APPEND missing "cuDNN 9's headers (LOCKSTEP_cudnn_INCLUDE_DIR)")
  else()
    file(STRINGS ${LOCKSTEP_cudnn_INCLUDE_DIR}/cudnn_version.h lines REGEX "^#define CUDNN_M(AJ|IN)OR")
    string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
    list(JOIN numbers . LOCKSTEP_CUDNN_VERSION)
  endif()
  if(NOT LOCKSTEP_nccl_INCLUDE_DIR)
    list(APPEND missing "NCCL's header (LOCKSTEP_nccl_INCLUDE_DIR)")
  endif()
  # With LOCKSTEP_CUDA=ON, CMake shows nvcc's own error below.
  if(LOCKSTEP_CUDA STREQUAL "AUTO" AND NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
    lockstep_nvcc_works(nvcc_works)
    if(NOT nvcc_works)
      list(APPEND missing "a host compiler that nvcc accepts (CMAKE_CUDA_HOST_COMPILER)")
    endif()
  endif()
else()
  list(APPEND missing "the CUDA toolkit 12 or later (CUDAToolkit_ROOT)")
endif()

if(missing)
  list(JOIN missing " and " missing)
  if(NOT LOCKSTEP_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "LOCKSTEP_CUDA is on, but could not find ${missing}")
  endif()
  if(CUDAToolkit_FOUND)
    message(WARNING "Building for the CPU only: could not find ${missing}")
  else()
    message(STATUS "Building for the CPU only: could not find ${missing}")
  endif()
  return()
endif()

set(LOCKSTEP_HAS_CUDA ON)
if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "The CUDA compiler")
endif()
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  include(${CMAKE_CURRENT_LIST_DIR}/GpuArchitectures.cmake)
  lockstep_architecture_flags(${CUDAToolkit_NVCC_EXECUTABLE} architecture_flags)
  set(CMAKE_CUDA_ARCHITECTURES OFF)
elseif(LOCKSTEP_CUDA_ALL_GPUS)
  message(FATAL_ERROR "Give either LOCKSTEP_CUDA_ALL_GPUS or CMAKE_CUDA_ARCHITECTURES, not both")
endif()
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
if(CMAKE_VERSION VERSION_LESS 3.25.2) # It does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY None) # It is linked by name, so that users of the library get it too.
if(CCACHE_PROGRAM AND NOT DEFINED CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

set(LOCKSTEP_NVCC_FLAGS ${architecture_flags} --expt-relaxed-constexpr -Xptxas=--warn-on-spills
                        -Xfatbin=-compress-all)
if(LOCKSTEP_WERROR)
  list(APPEND LOCKSTEP_NVCC_FLAGS --Werror=all-warnings)
endif()

add_library(lockstep_cuda_headers INTERFACE)
target_include_directories(
  lockstep_cuda_headers SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS} ${LOCKSTEP_cudnn_INCLUDE_DIR}
                                         ${LOCKSTEP_nccl_INCLUDE_DIR})
