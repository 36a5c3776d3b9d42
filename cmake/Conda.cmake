# Conda's compiler has a C library of its own, which the system's headers and libraries do not fit.
# So with that compiler, CMake must not fall back on /usr for what the environment lacks.

if(DEFINED ENV{CONDA_PREFIX})
  set(conda_prefix "$ENV{CONDA_PREFIX}")
  cmake_path(IS_PREFIX conda_prefix ${CMAKE_CXX_COMPILER} NORMALIZE compiler_is_from_conda)
  if(compiler_is_from_conda)
    set(LOCKSTEP_CONDA_PREFIX ${conda_prefix} CACHE INTERNAL "For when it is not active")
  endif()
endif()
if(LOCKSTEP_CONDA_PREFIX)
  file(GLOB conda_sysroot ${LOCKSTEP_CONDA_PREFIX}/*-conda-linux-gnu/sysroot/usr)
  list(APPEND CMAKE_PREFIX_PATH ${LOCKSTEP_CONDA_PREFIX} ${conda_sysroot})
  set(CMAKE_FIND_USE_CMAKE_SYSTEM_PATH OFF)
endif()
