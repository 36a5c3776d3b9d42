# Chooses the GPUs to compile for, where the user names none. An architecture is a compute
# capability without its dot: 75 is Turing, the oldest that the kernels support.

# The architectures in what a command prints, in rising order. Empty if it cannot run.
function(lockstep_architectures_from result)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE text RESULT_VARIABLE status ERROR_QUIET TIMEOUT 30)
  set(numbers "")
  if(status EQUAL 0)
    string(REPLACE "." "" text "${text}")
    string(REGEX MATCHALL "[0-9]+" numbers "${text}")
    list(REMOVE_DUPLICATES numbers)
    list(SORT numbers COMPARE NATURAL)
  endif()
  set(${result} ${numbers} PARENT_SCOPE)
endfunction()

# Sets `result` to nvcc's flags. They always ask for PTX, which a driver compiles for any later GPU.
function(lockstep_architecture_flags nvcc result)
  lockstep_architectures_from(known ${nvcc} --list-gpu-code)
  set(flags "")
  if(LOCKSTEP_CUDA_ALL_GPUS)
    # Sharing the PTX from Ampere on halves the time to compile, and the kernels use nothing newer.
    list(FILTER known INCLUDE REGEX "^(80|90|100|120)$")
    list(TRANSFORM known PREPEND sm_)
    list(JOIN known "," codes)
    set(flags "arch=compute_75,code=sm_75" "arch=compute_80,code=[${codes},compute_80]")
  else()
    lockstep_architectures_from(here nvidia-smi --query-gpu=compute_cap --format=csv,noheader)
    foreach(gpu IN LISTS here)
      if(gpu LESS 75)
        message(WARNING "A GPU here has architecture ${gpu}, and Lockstep needs 75 (Turing) or later")
      elseif(gpu IN_LIST known)
        list(APPEND flags "arch=compute_${gpu},code=[sm_${gpu},compute_${gpu}]")
      else()
        list(APPEND flags "arch=compute_80,code=compute_80") # It is newer than this nvcc.
      endif()
    endforeach()
  endif()
  if(NOT flags)
    message(NOTICE "There is no GPU here to compile for, so the kernels will be PTX, which needs a "
                   "driver as new as the toolkit. For GPUs elsewhere, pass their architecture, as in "
                   "-DCMAKE_CUDA_ARCHITECTURES=90.")
    set(flags "arch=compute_75,code=compute_75")
  endif()
  list(REMOVE_DUPLICATES flags)
  list(JOIN flags " " text)
  message(STATUS "Compiling the kernels with ${text}")
  list(TRANSFORM flags PREPEND --generate-code=)
  set(${result} ${flags} PARENT_SCOPE)
endfunction()
